"""All the evidence about two records. Fields are not independent, and this is where that is allowed for."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from rapidfuzz import fuzz

from linking.suggestions.scoring import addresses, names, people, phones, web
from linking.suggestions.scoring.census import Census, Value, address_value
from linking.suggestions.scoring.evidence import NOTHING, Evidence
from linking.suggestions.scoring.profiles import Profile

CHAIN = 3  # locations. Two may be one organisation that has moved.
CROWD = 4  # unrelated names. Fewer may be one organisation's brands and former names.
ALIKE = 5  # the weight from which two names are as good as one


def compare(a: Profile, b: Profile, census: Census) -> list[Evidence]:
    """The evidence for and against ``a`` and ``b`` being one. A field that either lacks gives none."""
    address, place = _location(a, b)
    name, site = _identity(a, b, census)
    phone = phones.compare_phones(a.phones, b.phones)
    email = web.compare_emails(a.emails, b.emails)
    if email is web.OTHER_EMAIL and not a.is_person:
        email = NOTHING  # an organisation has many mailboxes

    owners = _Owners(_locations(a, b, address, census), {} if name.weight >= ALIKE else census.names)
    if name.weight > 0:
        name = owners.of_name(name, a, b)
    if site.weight > 0:
        site = owners.dilute(site, _values("site", (*a.sites, *b.sites)))
        namesakes = not census.on_several_sites.isdisjoint(_values("name", (a.title, b.title)))
        if name.common and not (site.common or namesakes):  # a chain's, though few branches give it
            site = owners.of_name(site, a, b)
    if phone.weight > 0:
        phone = owners.dilute(phone, _values("phone", (n[-phones.LOCAL :] for n in (*a.phones, *b.phones))))
    if email.weight > 0:
        holders = owners._replace(locations={}) if a.is_person else owners  # a mailbox moves with its person
        email = holders.dilute(email, _values("email", set(a.emails) & set(b.emails)))
    if address.weight > 0:
        address = owners.dilute(address, [address_value(a), address_value(b)])
    found = (*_without_echo(name, site, address), address, phone, email, place, *_texts(a, b, census))
    return [evidence for evidence in found if evidence.reason]


def _location(a: Profile, b: Profile) -> tuple[Evidence, Evidence]:
    address = addresses.compare_addresses(a.address, b.address)
    place = addresses.compare_places(a.place, b.place)
    if address is addresses.SAME and place is addresses.SAME_PLACE:
        return address, NOTHING
    return address, place


def _identity(a: Profile, b: Profile, census: Census) -> tuple[Evidence, Evidence]:
    site = web.compare_sites(a.sites, b.sites)
    if a.is_person:
        return people.compare_people(a.person, b.person), site
    name = max(
        [names.compare_names(x, y, census.vocabulary) for x in a.names for y in b.names], default=NOTHING
    )
    if (
        site is NOTHING
        and name.weight < ALIKE
        and (web.spells(a.sites, b.names) or web.spells(b.sites, a.names))
    ):
        return name._replace(weight=max(name.weight, name.weight / 4)), web.NAME_IN_DOMAIN
    return name, site


def _without_echo(name: Evidence, site: Evidence, address: Evidence) -> tuple[Evidence, Evidence]:
    """Those who share a name tend to share a domain, as do branches, so the lesser of the two adds little."""
    if min(name.weight, site.weight) <= 0:
        return name, site
    if name.weight >= site.weight or address is addresses.DIFFERENT:
        return name, site._replace(weight=site.weight / 4)
    return name._replace(weight=name.weight / 4), site


def _values(kind: str, texts: Iterable[str]) -> list[Value]:
    return [(kind, text) for text in texts]


def _locations(a: Profile, b: Profile, address: Evidence, census: Census) -> Mapping[Value, int]:
    """How many locations a value could mean, given what is known of where the two records are."""
    if address.weight >= addresses.SIMILAR.weight:
        return {}
    if a.place and a.place == b.place and address.weight >= 0:
        return census.locations_in.get(a.place, {})
    return census.locations


class _Owners(NamedTuple):
    """Weakens agreement on a value with many owners: a chain's name, a switchboard, an office block."""

    locations: Mapping[Value, int]
    names: Mapping[Value, int]

    def of_name(self, evidence: Evidence, a: Profile, b: Profile) -> Evidence:
        """However a chain's name is written, the domain that it spells shows its locations."""
        sites = [site for site in (*a.sites, *b.sites) if ("site", site) in self.locations]
        spelt = [site for site in sites if web.spells((site,), (*a.names, *b.names))]
        values = [*_values("name", (a.title, b.title)), *_values("site", spelt)]
        count = max([self.locations.get(value, 0) for value in values])
        return (
            evidence.diluted(max(0.4, 2 / (count + 1)), f"{count} locations") if count >= CHAIN else evidence
        )

    def dilute(self, evidence: Evidence, values: list[Value]) -> Evidence:
        if (count := max([self.locations.get(value, 0) for value in values], default=0)) >= CHAIN:
            return evidence.diluted(2 / (count + 1), f"{count} locations")
        if (count := max([self.names.get(value, 0) for value in values], default=0)) >= CROWD:
            return evidence.diluted(max(0.4, 3 / count), f"{count} names")
        return evidence


def _texts(a: Profile, b: Profile, census: Census) -> Iterator[Evidence]:
    others = dict(b.texts)
    for field, text in a.texts:
        if field not in others:
            continue
        label = field.replace("_", " ")
        if text == others[field]:
            holders = len(census.holders["text", f"{field} {text}"])
            yield Evidence(5.2 * min(1, 3 / holders), f"same {label}")
        elif fuzz.token_sort_ratio(text, others[field]) >= 85:
            yield Evidence(1.5, f"similar {label}")
        else:
            yield Evidence(-1.0, f"different {label}")
