"""What each kind of field says about two values."""

import pytest

from linking import reasons
from linking.suggestions.scoring.search import Known, Search
from linking.suggestions.scoring.table import Record
from linking.suggestions.scoring.words import Finding

CASES = {
    "name": [
        ("Kopi Corner Sdn Bhd", "KOPI CORNER Sdn. Bhd.", "same name"),
        ("Palm, The", "The Palm", "same name"),
        ("Café Müller & Sons", "Cafe Muller and Sons", "same name"),
        ("A.B.C.", "A B C", "same name"),
        ("Acme GmbH & Co. KG", "Acme", "same name apart from the legal form"),
        ("Tern Freight LLC (Ipoh)", "Ltd Tern Freight Ipoh", "same name apart from the legal form"),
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
        ("Ann M Lee", "Ann Lee", "same name but for a nickname or a middle name"),
        ("Chris Lee", "Christopher Lee", "same name but for a nickname or a middle name"),
        ("Lee", "Ann Lee", "partly the same name"),
        ("Lee Ann", "Ann Lee", "same name"),
        ("Bob Lee", "Robert Lee", "same name but for a nickname or a middle name"),
        ("Peggy Lea", "Margaret Lee", "similar name"),
        ("Bob Lee", "Ann Lee", "partly different name"),
        ("Bob Tan", "Ann Lee", "different name"),
        ("王 伟", "王 伟", "same name"),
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
    "date": [
        ("1971-06-24", "24 June 1971", "same field"),
        ("19710624", "6/24/1971", "same field"),
        ("1971-06-24T10:00:00", "Jun 24th, 1971", "same field"),
        ("1971-06-02", "1971-02-06", "nearly the same field"),
        ("1971-06-24", "1977-06-24", "nearly the same field"),
        ("1971-06-24", "1971-11-03", "partly the same field"),
        ("1971-06-24", "1984-11-03", "different field"),
    ],
    "postcode": [
        ("SW1A 1AA", "sw1a1aa", "same field"),
        ("62701-1234", "62701", "same field"),
        ("2750", "2570", "nearly the same field"),
        ("TQ13 8DF", "TQ13 9HU", "partly the same field"),
        ("TQ13 8DF", "M1 4BT", "different field"),
    ],
    "text": [
        ("1971-06-24", "24.06.1971", "same field"),
        ("Blue widget", "blue  widget", "same field"),
        ("Blue widget", "Cable", "different field"),
    ],
}


@pytest.mark.parametrize(("kind", "a", "b", "reason"), [(k, *case) for k in CASES for case in CASES[k]])
def test_reason(kind, a, b, reason):
    for values in ((a, b), (b, a)):
        records = {n: Record((value,)) for n, value in enumerate(values)}
        known = Known(noticed={(0, 1): Finding("fitted_both", "name")})
        [found] = Search(records, {"field": kind}, known, min_score=0).pairs()
        assert reasons.load(found.reasons[1:]) == ([reason] if reason else [])
