"""What a model ranks, and what its ranks are called."""

from dataclasses import dataclass

from mwr.options import Options, option

FACES, PICTURES = "faces", "pictures"


@dataclass(frozen=True)
class Subject(Options):
    """What a model is for. What is left out is found from the images and their list."""

    subject: str | None = option(None, "What the model ranks.", choices=(FACES, PICTURES))
    label: str | None = option(None, "What a rank is called, such as age.", "NAME")
    unit: str | None = option(None, "The ranks' unit, such as years.", "NAME")

    def over(self, subject: str | None, label: str | None, unit: str | None = None) -> "Subject":
        """These values, and those where it has none."""
        subject, name = self.subject or subject, label if self.label is None else self.label
        unit = (unit if name == label else None) if self.unit is None else self.unit
        if unit is None and subject == FACES and (name or "").casefold() == "age":
            unit = "years"
        return Subject(subject=subject, label=name or None, unit=unit or None)
