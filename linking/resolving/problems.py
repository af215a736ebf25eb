"""Why a row is rejected, and why a value of a stored row is not written."""

from typing import NamedTuple

from django.utils.translation import gettext_noop as _

from linking.messages import Message, define

BLANK = define("blank", _("This field cannot be blank."))
NOT_FOUND = define("not_found", _("No %(noun)s has the %(field)s '%(value)s'."))
NO_RECORD = define("no_record", _("There is no such %(noun)s, and none is to be created."))
INCOMPLETE = define("incomplete", _("A new %(noun)s needs a %(field)s."))
HIDDEN = define("hidden", _("Its record is hidden, or in another scope."))
NOT_UNIQUE = define("not_unique", _("Another %(noun)s has this %(fields)s already; it must be unique."))
NOT_NULL = define("not_null", _("A %(noun)s needs a value for %(field)s."))
BROKEN_RULE = define("broken_rule", _("It breaks the database rule %(rule)s."))
NO_ID = define("no_id", _("A row of this feed needs an id."))
PATH_GAP = define("path_gap", _("It is blank, but a level below it is not."))
PATH_DEPTH = define("path_depth", _("A path has at most %(most)s levels."))
CHANGED_PK = define("changed_pk", _("An import cannot change a record's primary key."))
UNSAVED = define("unsaved", _("Its widget gave a record that is not saved."))

ONE_ADDRESS = define("one_address", _("%(field)s takes one address, so this was left out: %(rest)s"))
IN_USE = define("in_use", _("%(name)s is not deleted, since another record points at it"))
MAY_NOT_DELETE = define("may_not_delete", _("%(name)s is not deleted, since that takes permission"))
NOT_RETIRED = define("not_retired", _("%(name)s is not retired: %(cause)s"))
TOO_MANY = define(
    "too_many_retired",
    _("The snapshot would retire %(count)s of the feed's %(total)s records, and --max-retire is %(most)s."),
)
OTHER_FEED = define("other_feed", _("%(name)s is not deleted, since another feed gives it"))
SET_SINCE = define("set_since", _("%(field)s was set since the row was held, and keeps its value"))
PASSED_OVER = define("passed_over", _("%(field)s keeps its value, which was chosen over this row's"))
LOOPS = define("loops", _("%(field)s is left as it is: since a merge, the record would be its own ancestor"))
NO_KEY = define("no_key", _("'%(cells)s' is left out: it gives no whole key of a %(noun)s"))
TAKEN = define("taken", _("%(field)s is left out: another %(noun)s has '%(value)s'"))
DIFFERS = define("differs", _("%(column)s '%(value)s' is not written: the %(noun)s has '%(stored)s'"))
UNLIKE = define("unlike", _("%(column)s '%(value)s' is not written: the %(noun)s has another"))
EDIT_REPLACED = define("edit_replaced", _("%(field)s had been edited to '%(stored)s'; the feed replaced it"))
EMPTIED = define(
    "emptied", _("%(field)s is blank in the file and keeps its value; to empty it, use %(option)s")
)
STAYS = define(
    "stays", _("%(field)s keeps '%(value)s', since an import only adds to it; remove it on the record's page")
)
LEFT_EMPTY = define("left_empty", _("%(field)s was left empty: %(cause)s"))


class Problem(NamedTuple):
    """``column`` is the one to blame, or blank."""

    column: str
    message: Message
    crash: BaseException | None = None  # the site's own code failed, rather than the row


class Rejected(Exception):
    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems
