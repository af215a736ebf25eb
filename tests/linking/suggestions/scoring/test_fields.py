"""What each kind of field says about two values."""

import pytest

from linking.suggestions.scoring.census import Census
from linking.suggestions.scoring.comparison import compare
from linking.suggestions.scoring.profiles import read_profile

CASES = {
    "name": [
        ("Kopi Corner Sdn Bhd", "KOPI CORNER Sdn. Bhd.", "same name"),
        ("Palm, The", "The Palm", "same name"),
        ("Café Müller & Sons", "Cafe Muller and Sons", "same name"),
        ("A.B.C.", "A B C", "same name"),
        ("Acme GmbH & Co. KG", "Acme", "same name apart from the legal form"),
        ("Day Spa", "Day", "similar name"),
        ("SAS", "SAS Inc", "same name apart from the legal form"),
        ("Northwind Traders", "Nortwhind Traders", "similar name"),
        ("Tern Intl Freight", "Tern International Freight", "similar name"),
        ("Tern Freight Lines", "TFL", "one name is the other's initials"),
        ("Tern Freight", "Tern Bakery", "partly the same name"),
        ("Tern Depot 1", "Tern Depot II", "partly the same name"),
        ("Tern Holdings", "Acme Holdings", "different name"),
        ("東京商事", "東京商事", "same name"),
        ("N/A", "n/a", None),
    ],
    "person": [
        ("Dr. Ann Lee", "Lee, Ann", "same name"),
        ("A. Lee", "Ann Lee", "similar name"),
        ("Ann M Lee", "Ann Lee", "similar name"),
        ("Chris Lee", "Christopher Lee", "similar name"),
        ("Lee", "Ann Lee", "partly the same name"),
        ("Bob Lee", "Ann Lee", "different name"),
    ],
    "address": [
        ("12 N. Main St.", "12 North Main Street, Suite 4, Springfield 62701", "same address"),
        ("3 Fifth Ave", "3 5th Avenue", "same address"),
        ("Friesener Straße 1", "Friesenerstr. 1", "same address"),
        ("8 Rue de la Paix", "Rue de la Paix, 8", "same address"),
        ("Unit 3, 12 Mill Road", "12-14 Mill Rd", "same address"),
        ("90 King Dr", "90 Martin Luther King Jr Drive", "same address"),
        ("12 N Main St", "12 S Main St", "similar address"),
        ("12 Main St #4", "12 Main St Suite 5", "same building, different unit"),
        ("12 Main St", "Main Street", "same street"),
        ("12 Main St", "14 Main St", "same street, different number"),
        ("12 Main St, Springfield", "12 Oak St, Springfield", "different address"),
        ("12 E 54th St", "12 E 55th St", "different address"),
        ("12 W 111th St", "12 W 112th St", "different address"),
        ("PO Box 12", "12 Main St", None),
        ("unknown", "unknown", None),
    ],
    "place": [
        ("New York", "new york city", "same place"),
        ("St. Louis", "Saint Louis", "same place"),
        ("Ipoh", "Penang", "different place"),
    ],
    "phone": [
        ("+60 12-345 6780", "012-345 6780", "same phone"),
        ("+44 (0)20 7946 0958 ext. 12", "02079460958", "same phone"),
        ("2125550143.0", "555-0143; 555-0199", "same phone"),
        ("212/555-0143", "212-555-0134", "similar phone"),
        ("212-555-0143", "310-555-0143", "different phone"),
        ("000-000-0000", "000-000-0000", None),
        ("123", "123", None),
    ],
    "website": [
        ("https://www.acme.example/a", "acme.example", "same domain"),
        ("shop.acme.example", "acme.example", "similar domain"),
        ("a.example", "b.example", "different domain"),
        ("facebook.com/acme", "https://www.facebook.com/Acme/", "same web page"),
        ("facebook.com/acme", "facebook.com/tern", None),
    ],
    "email": [
        ("a@gmail.com", "A@gmail.com", "same email"),
        ("a@acme.example", "b@acme.example", "same domain"),
        ("a@gmail.com", "b@gmail.com", None),
    ],
    "text": [("Blue widget", "blue  widget", "same field"), ("Blue widget", "Cable", "different field")],
}


@pytest.mark.parametrize(("kind", "a", "b", "reason"), [(k, *case) for k in CASES for case in CASES[k]])
def test_reason(kind, a, b, reason):
    one, other = profiles = [read_profile({"field": value}, {"field": kind}) for value in (a, b)]
    census = Census(profiles)
    assert [found.reason for found in compare(one, other, census)] == ([reason] if reason else [])
    assert compare(one, other, census) == compare(other, one, census)
