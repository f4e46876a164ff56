from .job import predict as predict
