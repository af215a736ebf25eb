"""Why a row is rejected, and why a value of a stored row is not written."""

from typing import NamedTuple

from linking.messages import Message, define

BLANK = define("blank", "This field cannot be blank.")
NOT_FOUND = define("not_found", "No %(noun)s has the %(field)s '%(value)s'.")
NO_RECORD = define("no_record", "There is no such %(noun)s, and none is to be created.")
INCOMPLETE = define("incomplete", "A new %(noun)s needs a %(field)s.")
HIDDEN = define("hidden", "Its record is hidden, or in another scope.")
NO_ID = define("no_id", "A row of this feed needs an id.")
NO_VALUE = define("no_value", "It has no value in any column that is imported.")
PATH_GAP = define("path_gap", "It is blank, but a level below it is not.")
PATH_DEPTH = define("path_depth", "A path has at most %(most)s levels.")
CHANGED_PK = define("changed_pk", "An import cannot change a record's primary key.")
UNSAVED = define("unsaved", "Its widget gave a record that is not saved.")

ONE_ADDRESS = define("one_address", "%(field)s takes one address, so this was left out: %(rest)s")
PARTLY_DELETED = define("partly_deleted", "One row deletes this record, and another keeps it.")
IN_USE = define("in_use", "%(name)s is not deleted, since another record points at it")
MAY_NOT_DELETE = define("may_not_delete", "%(name)s is not deleted, since that takes permission")
NOT_RETIRED = define("not_retired", "%(name)s is not retired: %(cause)s")
TOO_MANY = define(
    "too_many_retired",
    "The snapshot would retire %(count)s of the feed's %(total)s records, and --max-retire is %(most)s.",
)
OTHER_FEED = define("other_feed", "%(name)s is not deleted, since another feed gives it")
SET_SINCE = define("set_since", "%(field)s was set since the row was held, and keeps its value")
PASSED_OVER = define("passed_over", "%(field)s keeps its value, which was chosen over this row's")
LOOPS = define("loops", "%(field)s is left as it is: since a merge, the record would be its own ancestor")
NO_KEY = define("no_key", "'%(cells)s' is left out: it gives no whole key of a %(noun)s")
NO_COLUMN = define(
    "no_column", "%(column)s '%(value)s' is not written: the resource no longer has this column"
)
TAKEN = define("taken", "%(field)s is left out: another %(noun)s has '%(value)s'")
DIFFERS = define("differs", "%(column)s '%(value)s' is not written: the %(noun)s has '%(stored)s'")
UNLIKE = define("unlike", "%(column)s '%(value)s' is not written: the %(noun)s has another")
NO_SUCH = define("no_such", "%(column)s '%(value)s' is not written: there is no such %(noun)s")
MAY_NOT_FILL = define(
    "may_not_fill", "%(column)s '%(value)s' is not written: that takes permission to change the %(noun)s"
)
EDIT_REPLACED = define("edit_replaced", "%(field)s had been edited to '%(stored)s'; the feed replaced it")
EMPTIED = define("emptied", "%(field)s is blank in the file and keeps its value; to empty it, use %(option)s")
STAYS = define(
    "stays", "%(field)s keeps '%(value)s', since an import only adds to it; remove it on the record's page"
)
LEFT_EMPTY = define("left_empty", "%(field)s was left empty: %(cause)s")


class Problem(NamedTuple):
    """``column`` is the one to blame, or blank."""

    column: str
    message: Message
    crash: BaseException | None = None  # the site's own code failed, rather than the row


class Rejected(Exception):
    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems
