from argparse import SUPPRESS
from typing import Any

from django.core.management.base import CommandParser

from linking import review
from linking.management import base
from linking.messages import msg, noop
from linking.models import Answer
from linking.review import wording

Action = Answer.Action


class Command(base.Command):
    help = noop(
        "List the questions that wait for a person, answer them, and see or withdraw remembered answers."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_subparsers(dest="step", required=True).add_parser
        listing = add("list", help=msg("The open questions, most rows first."))
        answer = add("answer", help=msg("Answer one, and import its held rows."))
        answers = add("answers", help=msg("The remembered answers."))
        withdraw = add("withdraw", help=msg("Forget an answer, so that the next file asks again."))
        for step in (listing, answer, answers, withdraw):
            base.add_switch(step, "--json", msg("Print one JSON value."), default=SUPPRESS)
        for step in (listing, answers):
            step.add_argument("--scope", help=msg("Only this tenant's."))
        for step in (answer, withdraw):
            step.add_argument("question", type=int, metavar="ID", help=msg("The question's id."))
            base.add_by(step, msg("Who decides."))
        either = answer.add_mutually_exclusive_group(required=True).add_argument
        either("--record", metavar="PK", help=msg("It is this record."))
        either("--create", action="store_true", help=msg("It is a new record."))
        either("--take", action="append", metavar="FIELD=ROW", help=msg("Once for each field in conflict."))
        either("--separate", action="store_true", help=msg("The rows are different records."))
        either("--discard", action="store_true", help=msg("Import none of the held rows."))

    def reply(self, **options: Any) -> base.Reply:
        step: base.Reply = getattr(self, f"reply_{options['step']}")(**options)
        return step

    def reply_list(self, scope: str | None, **_: Any) -> base.Reply:
        review.sweep()
        questions = review.open_questions() if scope is None else review.open_questions().filter(scope=scope)
        listed = wording.describe_questions(list(questions))
        text = "\n\n".join(map(wording.question_text, listed))
        return base.Reply(listed, text or msg("No open questions."))

    def reply_answer(self, question: int, **options: Any) -> base.Reply:
        [action] = [action for action in Action.values if options[action] not in (None, False)]
        takes = base.pairs(options["take"] or [], "FIELD=ROW")
        done = review.answer(question, action, record=options["record"], takes=takes, by=base.author(options))
        data = {"question": question, "record": wording.answered_record(done.answer), "rows": dict(done.rows)}
        left = done.rows["held"] or done.rows["rejected"]
        rows = "\n".join(wording.released_lines(done, msg("Its rows"))) or msg("It held no rows.")
        text = msg("Question %(question)s is answered. %(rows)s", question=question, rows=rows)
        return base.Reply(data | {"kept": done.kept}, text, base.LEFT_FOR_A_PERSON if left else base.DONE)

    def reply_answers(self, scope: str | None, **_: Any) -> base.Reply:
        standing = review.standing_answers()
        answers = standing if scope is None else standing.filter(scope=scope)
        listed = [wording.describe_answer(answer) for answer in answers.order_by("pk")]
        text = "\n".join(
            dict.fromkeys(map(wording.answer_text, listed))
        )  # a join has an answer for each spelling
        return base.Reply(listed, text or msg("No remembered answers."))

    def reply_withdraw(self, question: int, **options: Any) -> base.Reply:
        review.withdraw(question, by=base.author(options))
        text = msg("The answer to question %(question)s is withdrawn.", question=question)
        return base.Reply({"question": question}, text)
