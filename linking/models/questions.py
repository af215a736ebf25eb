from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from linking.models.base import Model
from linking.rules.matching import Cover
from linking.sealing import ContentField, SealedJSONField


class Topic(Model):
    """What a question or an answer is about."""

    entity = models.TextField()
    scope = models.TextField(blank=True)
    cover = models.CharField(max_length=16, choices=[(cover.value, cover.value) for cover in Cover])
    values = SealedJSONField(help_text="The reference's fields, as the file spelt them.")
    keys = models.JSONField(default=list, help_text="The names of the keys that it gave values for.")
    anchor = models.UUIDField(db_index=True, help_text="The digest of its strongest value.")
    content = ContentField(blank=True, help_text="The digest of the row or the conflict, if it is about one.")
    candidates = models.JSONField(default=list, help_text="Record ids, as text.")

    class Meta(Model.Meta):
        abstract = True


class Question(Topic):
    """Something that only a person can settle. It is asked once, however many rows raise it."""

    class Kind(models.TextChoices):
        AMBIGUOUS = "ambiguous", _("match in doubt")
        MISSING = "missing", _("missing link")
        CONFLICT = "conflict", _("rows in conflict")

    class State(models.TextChoices):
        OPEN = "open"
        ANSWERED = "answered"
        SETTLED = "settled"  # by a merge, a deletion or the arrival of the missing record

    kind = models.CharField(max_length=16, choices=Kind)
    reason = models.CharField(
        max_length=16,
        blank=True,
        help_text="Of a match in doubt: several, contested, hidden, keys or overwrite.",
    )
    detail = SealedJSONField(default=dict)
    state = models.CharField(max_length=16, choices=State, default=State.OPEN)
    asked_at = models.DateTimeField(default=timezone.now)

    class Meta(Model.Meta):
        indexes = (models.Index(fields=["entity", "state"]),)
        verbose_name = _("question")
        verbose_name_plural = _("questions")

    def __str__(self) -> str:
        return f"question {self.pk}"


class Answer(Topic):
    """A person's decision, remembered for later files."""

    class Action(models.TextChoices):
        RECORD = "record", _("link to a record")
        CREATE = "create", _("create a record")
        TAKE = "take", _("take values")
        SEPARATE = "separate", _("keep separate")
        DISCARD = "discard", _("discard the rows")

    question = models.ForeignKey(Question, models.CASCADE, related_name="answers")
    action = models.CharField(max_length=16, choices=Action)
    record = models.TextField(blank=True, help_text="Blank until the record that was asked for is created.")
    detail = SealedJSONField(default=dict)
    answered_by = models.TextField(blank=True)
    answered_at = models.DateTimeField(default=timezone.now)
    withdrawn_by = models.TextField(blank=True)
    withdrawn_at = models.DateTimeField(null=True)

    class Meta(Model.Meta):
        indexes = (models.Index(fields=["entity", "record"]),)
        verbose_name = _("remembered answer")
        verbose_name_plural = _("remembered answers")

    def __str__(self) -> str:
        return f"answer {self.pk}"

    @property
    def cause(self) -> str:
        """What its bindings are filed under."""
        return f"answer:{self.pk}"
