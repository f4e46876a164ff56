from .cluster import RankImages as RankImages
from .cluster import Shipped as Shipped
from .cluster import ship as ship
from .job import Summary as Summary
from .job import predict as predict
