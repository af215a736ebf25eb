"""A model for each kind of relation that a merge must move, and some odd ones to merge."""

from django.contrib.contenttypes.fields import GenericForeignKey, GenericRelation
from django.contrib.contenttypes.models import ContentType
from django.db import models
from django.db.models import CASCADE, PROTECT, SET_NULL, F, Q
from django.db.models.functions import Lower, Upper

from tests import seeded


class Club(models.Model):
    name = models.CharField(max_length=50, blank=True)
    code = models.CharField(max_length=10, unique=True, null=True)
    city = models.CharField(max_length=50, blank=True, db_column="Home Town")
    active = models.BooleanField(default=True, db_default=True)
    checked_on = models.DateField(null=True)
    extras = models.JSONField(null=True)
    parent = models.ForeignKey("self", CASCADE, null=True, related_name="branches")
    first_team = models.ForeignKey("Team", SET_NULL, null=True, related_name="+")
    rivals = models.ManyToManyField("self")
    partners = models.ManyToManyField("self", through="Partnership", symmetrical=False)
    members = models.ManyToManyField("Player", through="Membership")
    created = models.DateTimeField(auto_now_add=True)
    updated = models.DateTimeField(auto_now=True)
    shout = models.GeneratedField(expression=Upper("name"), output_field=models.TextField(), db_persist=True)
    stickers = GenericRelation("Sticker", "number", "kind")

    class Meta:
        db_table = "Merge Clubs"
        constraints = [models.CheckConstraint(condition=~Q(parent=F("id")), name="club_not_own_parent")]


class ProxyClub(Club):
    class Meta:
        proxy = True


class Academy(Club):
    motto = models.CharField(max_length=50, blank=True)


class Team(models.Model):
    """An entity that is folded when its club is merged."""

    club = models.ForeignKey(Club, PROTECT)
    name = models.CharField(max_length=50)
    colour = models.CharField(max_length=50, blank=True)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(Lower("name"), "club", name="team_once")]


class Living(models.Manager):
    def get_queryset(self):
        return super().get_queryset().filter(deleted_at=None)


class Player(models.Model):
    """Scoped and soft-deleted, with a UUID."""

    id = models.UUIDField(primary_key=True, default=seeded.uuid4)
    league = models.CharField(max_length=10, default="north")
    name = models.CharField(max_length=50, blank=True)
    team = models.ForeignKey(Team, CASCADE, null=True)
    deleted_at = models.DateTimeField(null=True)

    objects = Living()

    def delete(self, *args, **kwargs):
        raise AssertionError("a merge must not go through delete()")


class Membership(models.Model):
    pk = models.CompositePrimaryKey("club", "player")
    club = models.ForeignKey(Club, CASCADE)
    player = models.ForeignKey(Player, CASCADE)
    role = models.CharField(max_length=50, blank=True)


class Partnership(models.Model):
    giver = models.ForeignKey(Club, CASCADE, related_name="+")
    taker = models.ForeignKey(Club, CASCADE, related_name="+")
    terms = models.CharField(max_length=50)


class Ground(models.Model):
    club = models.OneToOneField(Club, CASCADE, primary_key=True)
    seats = models.IntegerField(default=0)


class Booking(models.Model):
    """Hidden keys: to a proxy, to a field, and to a primary key that is itself a relation."""

    host = models.ForeignKey(ProxyClub, CASCADE, null=True, related_name="+")
    guest = models.ForeignKey(Club, CASCADE, null=True, to_field="code", related_name="+")
    ground = models.ForeignKey(Ground, CASCADE, null=True, related_name="+")


class Phone(models.Model):
    club = models.ForeignKey(Club, CASCADE)
    number = models.CharField(max_length=20)
    is_main = models.BooleanField(default=False)
    slot = models.IntegerField(null=True)

    class Meta:
        unique_together = [("club", "slot")]
        constraints = [
            models.UniqueConstraint(fields=["club"], condition=Q(is_main=True), name="one_main_phone")
        ]


class Fee(models.Model):
    club = models.ForeignKey(Club, CASCADE)
    year = models.IntegerField(null=True)
    amount = models.DecimalField(max_digits=8, decimal_places=2)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["club", "year"], nulls_distinct=False, name="one_fee")]


class Note(models.Model):
    """A generic key that its targets know nothing of."""

    content_type = models.ForeignKey(ContentType, CASCADE)
    object_id = models.TextField()
    about = GenericForeignKey(for_concrete_model=False)


class Sticker(models.Model):
    kind = models.ForeignKey(ContentType, CASCADE)
    number = models.IntegerField()
    on = GenericForeignKey("kind", "number")
    label = models.CharField(max_length=20)

    class Meta:
        unique_together = [("kind", "number", "label")]


class Region(models.Model):
    """A text id, and a tree in which every node needs a parent."""

    id = models.CharField(primary_key=True, max_length=20)
    name = models.CharField(max_length=50, blank=True)
    within = models.ForeignKey("self", CASCADE)


class Dancer(models.Model):
    """Links to its own kind that are unique, or that have a row for each direction."""

    name = models.CharField(max_length=50, blank=True)
    partner = models.OneToOneField("self", SET_NULL, null=True, related_name="+")
    friends = models.ManyToManyField("self", through="Friendship")


class Friendship(models.Model):
    one = models.ForeignKey(Dancer, CASCADE, related_name="+")
    other = models.ForeignKey(Dancer, CASCADE, related_name="+")
    since = models.IntegerField()

    class Meta:
        unique_together = [("one", "other")]
