"""A record's values, read once into the forms that are compared."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from linking import normalise
from linking.suggestions.scoring.addresses import Address, read_address, read_place
from linking.suggestions.scoring.names import Name, read_name
from linking.suggestions.scoring.people import Person, read_person
from linking.suggestions.scoring.phones import read_phones
from linking.suggestions.scoring.web import domain_as_name, read_email, read_site
from linking.suggestions.scoring.words import words

T = TypeVar("T")


@dataclass(slots=True)
class Profile:
    names: tuple[Name, ...]
    person: Person
    address: Address | None
    place: tuple[str, ...]
    phones: tuple[str, ...]
    sites: tuple[str, ...]
    emails: tuple[str, ...]
    texts: tuple[tuple[str, str], ...]  # field and text
    is_person: bool

    @property
    def title(self) -> str:
        return self.names[0].joined if self.names else "".join(self.person)


def read_profile(values: Mapping[str, str], kinds: Mapping[str, str]) -> Profile:
    """Fields of one kind are parts of a person, an address or a place, and otherwise alternatives."""
    given: dict[str, list[str]] = {}
    for field, kind in kinds.items():
        if value := values.get(field):
            given.setdefault(kind, []).append(value)
    is_person = "person" in kinds.values()
    names = {value: domain_as_name(value) for value in given.get("name", ())}
    emails = _present(map(read_email, given.get("email", ())))
    # A person's mail host is an employer's, and says nothing of who they are.
    hosts = () if is_person else map(normalise.email_domain, emails)
    texts = ((field, " ".join(words(values.get(field, "")))) for field in kinds if kinds[field] == "text")
    return Profile(
        names=_present(read_name(value) for value, domain in names.items() if not domain),
        person=read_person(" ".join(given["person"])) if "person" in given else (),
        address=read_address(", ".join(given["address"])) if "address" in given else None,
        place=read_place(" ".join(given["place"])) if "place" in given else (),
        phones=_present(number for value in given.get("phone", ()) for number in read_phones(value)),
        sites=_present([*map(read_site, given.get("website", ())), *hosts, *names.values()]),
        emails=emails,
        texts=tuple((field, text) for field, text in texts if text),
        is_person=is_person,
    )


def _present(values: Iterable[T | None]) -> tuple[T, ...]:
    return tuple({value: None for value in values if value})
