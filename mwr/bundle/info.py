"""What a bundle holds, in a few figures."""

from typing import Any

import msgspec

from mwr.bundle.reader import Bundle

_OF_A_DOWNLOAD = ("repository", "file", "revision", "megabytes")


def bundle_info(bundle: Bundle) -> dict[str, Any]:
    bundle.verify()
    manifest = bundle.manifest
    method, variant = manifest.method, manifest.variants[0]
    return {
        "format_version": manifest.format_version,
        "subject": manifest.subject,
        "terms": manifest.terms,
        "label": manifest.label,
        "unit": manifest.unit,
        "ranks": manifest.span,
        "classes": manifest.classes,
        "groups": [tuple(map(manifest.units.rank, each.group)) for each in method.regressors[1:]],
        "windows": sum(len(regressor.windows) for regressor in method.regressors),
        "encoders": len(variant.encoders),
        "references": len(bundle.arrays(variant)["ranks"]),
        "precisions": manifest.precisions,
        "scores": {e.form: msgspec.to_builtins(e.scores) for e in manifest.variants if e.scores},
        "passed_over": [each.form for each in manifest.variants if not each.auto],
        "interval_coverage": manifest.coverage,
        "distribution": msgspec.to_builtins(manifest.distribution),
        "probabilities_of": manifest.scale_ranks if manifest.distribution else None,
        "adapted": manifest.correction is not None,
        "megabytes": sum(bundle.file(name).stat().st_size for name in bundle.files) / 1e6,
        "download": {key: getattr(bundle.recipe, key) for key in _OF_A_DOWNLOAD if bundle.recipe},
        "preprocessing": msgspec.structs.asdict(manifest.preprocessing),
        "provenance": manifest.provenance,
    }
