"""Workbooks as people keep them. LibreOffice wrote those in `samples`, and XlsxWriter writes the others."""

import io
import zipfile
from datetime import date
from pathlib import Path

import pytest
import xlsxwriter
from support.evidence import command, ingest

SAMPLES = Path(__file__).parent / "samples"
ACCOUNT = ["#### items", "keyed by `id`", "`renews` (date)", "`price` (number)", "`value` (number)", "`paid` (boolean)"]
ACCOUNT += ["`share` (number, optional)"]
AMOUNTS = ["#### items", "keyed by `id`", "`amount` (number, optional)"]


def workbook(adjust=None, options=None, **sheets):
    with xlsxwriter.Workbook(data := io.BytesIO(), {"default_date_format": "d mmm yy"} | (options or {})) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
        if adjust:
            adjust(book, sheet)
    return data.getvalue()


@pytest.mark.parametrize("ending", ["xlsx", "xls", "ods"])
def test_a_kept_workbook_gives_its_items_in_each_format(project, ending):
    project.gateway(maintains=ACCOUNT)
    items = ingest(project, f"accounts.{ending}", (SAMPLES / f"accounts.{ending}").read_bytes())
    assert items["007"] == {
        "id": "007",
        "Region": "North",
        "Name": "Café Łódź",
        "Bought": "10",
        "Used": "4",
        "renews": "2026-02-01",
        "price": 1.234,
        "value": 12.34,
        "share": 0.4,
        "paid": True,
    }
    assert items["008"] == {
        "id": "008",
        "Region": "North",
        "Name": "Two\nlines",
        "Bought": "3",
        "Used": "3",
        "renews": "2026-03-04T09:30:00",
        "price": 0.1,
        "value": 0.3,
        "paid": False,
    }
    assert (sorted(items), items["012"]["Name"]) == (["007", "008", "012"], "=1+1")


def test_a_sheet_is_chosen_by_its_header_or_by_name(project):
    project.gateway(maintains=AMOUNTS)
    book = workbook(May=[["id", "amount"], ["a", 1]], June=[["id", "amount"], ["b", 2]], Notes=[["Ask Finance"]])
    assert "any of the sheets `May`, `June`. Set `sheet`" in ingest(project, "b.xlsx", book)
    assert "it has no sheet `July`. It has `May`, `June`, `Notes`" in ingest(project, "b.xlsx", book, "--sheet", "July")
    assert list(ingest(project, "b.xlsx", book, "--sheet", "june")) == ["b"]
    assert sorted(ingest(project, "b.xlsx", book, "--sheet", "*")) == ["a", "b"]


@pytest.mark.parametrize("options", [{}, {"date_1904": True}, {"constant_memory": True}])
def test_dates_and_long_numbers_are_as_they_were_typed(project, options):
    project.gateway(maintains=["#### items", "keyed by `id`", "`due` (date)"])
    book = workbook(None, options, One=[["ID", "Due", "Seen"], [400123456789012, date(2026, 1, 2), date(2026, 3, 4)]])
    key = "400123456789012"
    assert ingest(project, "b.xlsx", book) == {key: {"id": key, "due": "2026-01-02", "Seen": "2026-03-04"}}


def test_a_postcode_keeps_the_zeros_that_its_format_shows(project):
    project.gateway()
    book = workbook(lambda b, s: s.write("A2", 21390123, b.add_format({"num_format": r"00000\-0000"})), One=[["id"]])
    assert list(ingest(project, "b.xlsx", book)) == ["021390123"]


def test_a_totals_row_is_known_by_its_formula_in_any_language(project):
    project.gateway(maintains=AMOUNTS)
    rows = [["id", "amount"], ["a", 1], ["b", 2], ["Jumla"]]
    book = workbook(lambda book, sheet: sheet.write_formula("B4", "=SUM(B2:B3)", None, 3), One=rows)
    assert sorted(ingest(project, "b.xlsx", book)) == ["a", "b"]


def test_a_running_balance_is_no_total(project):
    project.gateway(maintains=AMOUNTS)

    def balances(book, sheet):
        sheet.write_formula("C3", "=SUM(B$2:B3)", None, 30)
        sheet.write_formula("C4", "=SUM(C2:C3)", None, 40)  # as in a forecast from the months before
        sheet.write_formula("C5", "=SUM(C3:C4)", None, 70)

    rows = [["id", "amount", "balance"], ["m1", 10, 10], ["m2", 20], ["m3", 5], ["m4", 7]]
    assert sorted(ingest(project, "b.xlsx", workbook(balances, One=rows))) == ["m1", "m2", "m3", "m4"]


def locked():
    return b"\xd0\xcf\x11\xe0" + bytes(600) + "EncryptedPackage\0".encode("utf-16-le")


def bomb():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.xml", b"")
        archive.getinfo("xl/workbook.xml").file_size = 1 << 30
    return data.getvalue()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (
            lambda: workbook(One=[["id", "amount"], ["a", "=1+1"]]),
            'b.xlsx:2: `amount`: the formula "=1+1" has no value',
        ),
        (
            lambda: workbook(
                lambda _, s: s.write_formula("B2", "=1/0", None, "#DIV/0!"), One=[["id", "amount"], ["a"]]
            ),
            "b.xlsx:2: `amount`: its formula gives #DIV/0!",
        ),
        (lambda: workbook(One=[]), "b.xlsx: it is empty"),
        (lambda: workbook(One=[["id"], ["a"]])[:900], "b.xlsx: it cannot be read as a workbook"),
        (lambda: b"<html><table></table></html>", "b.xlsx: this is a web page or XML"),
        (locked, "b.xlsx: it is locked with a password"),
        (bomb, "b.xlsx: it unpacks to more than the limit of 256 MiB"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_named(project, make, words):
    project.gateway(maintains=AMOUNTS)
    assert words in ingest(project, "b.xlsx", make())


def look_up(project, account, key):
    project.gateway(maintains=["#### items", "keyed by `id`", *account])
    project.gateway("crm", maintains=["#### accounts", "keyed by `number`", *key])
    needs = ["each `items` from `feed`", "`accounts` from `crm` where `item.number == this.account`"]
    project.node("owner", requires=needs, maintains=['`found` = `size(inputs["crm.accounts"])`'])
    (book := project.folder / "crm.xlsx").write_bytes(workbook(One=[["Number", "Name"], [7, "Mill"]]))
    assert command(project, "ingest", "crm", str(book))["ok"]
    return ingest(project, "tickets.csv", "id,account\nt1,7\n")


@pytest.mark.parametrize(("account", "key"), [([], []), (["`account` (number)"], ["`number` (number)"])])
def test_a_lookup_matches_a_tables_key_with_a_workbooks(project, account, key):
    look_up(project, account, key)
    assert command(project, "show", "owner", "--key", "t1") == {"found": 1}


def test_a_lookup_that_compares_text_with_a_number_is_refused(project):
    assert "`item.number == this.account` uses the column `account`" in look_up(project, [], ["`number` (number)"])


def test_a_lookup_of_text_among_undeclared_numbers_fails_until_they_are_declared(project):
    look_up(project, [], [])
    project.ingest("crm", {"number": 7, "name": "as a database gives it"}, code=1)
    assert 'compares 7 with \\"7\\", and text never equals a number' in project.cli("status", "--json").out
    project.gateway("crm", maintains=["#### accounts", "keyed by `number`", "`number` (string)"])
    assert command(project, "run")["ok"] and command(project, "show", "owner", "--key", "t1") == {"found": 1}
