"""Reads files as their programs save them, and checks the passages that a model would get."""

import datetime
import io
import zipfile

import docx
import openpyxl
import pptx
import pytest
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.pdfgen import canvas
from reportlab.platypus import BalancedColumns, PageBreak, Paragraph, Preformatted, SimpleDocTemplate, Spacer, Table

from context_mode.errors import RequestError
from context_mode.knowledge import files
from context_mode.knowledge.files import file_text
from context_mode.knowledge.intake import passages_of

ROWS = [["Model", "Colour", "Price"], *([f"Pump P{n}", "" if n % 3 else "red", f"{n}.50"] for n in range(70))]
PAGE = """<!doctype html><title>Help</title><style>p {color: red}</style><nav>Home</nav><!-- draft -->
<form><header><H2>Refunds</H2></header><p>Within 30 days,
   <a href="https://shop.example/card">by card</a>. 退款 &amp; more<script>track()</script><p hidden>Old.</p>
<img alt="A card" src="data:image/png;base64,AAAA"><pre>if x:
    # go</pre></form>"""


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def filled(table):
    for row, texts in zip(table.rows, ROWS, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text


def word():
    document = docx.Document()
    filled(document.add_table(len(ROWS), 3))
    return saved(document)


def slides():
    deck = pptx.Presentation()
    filled(deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_table(len(ROWS), 3, 0, 0, 900, 900).table)
    return saved(deck)


def workbook(rows=ROWS, **formats):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell, number_format in formats.items():
        book.active[cell].number_format = number_format
    return saved(book)


def paragraph(text):
    return Paragraph(text, getSampleStyleSheet()["Normal"])


def pdf(*parts, **options):
    SimpleDocTemplate(file := io.BytesIO(), **options).build(list(parts))
    return file.getvalue()


def lines(separator, start="", end=""):
    return "".join(f"{start}{separator.join(row)}{end}\r\n" for row in ROWS)


TABLES = {
    "a.docx": word,
    "a.pptx": slides,
    "a.xlsx": workbook,
    "ruled.pdf": lambda: pdf(paragraph("Our pumps."), Table(ROWS, style=[("GRID", (0, 0), (-1, -1), 1, "black")])),
    "centred.pdf": lambda: pdf(Table(ROWS, [120] * 3, style=[("ALIGN", (0, 0), (-1, 0), "CENTER")])),
    "a.html": lambda: f"<table>{lines('<td>', '<tr><td>')}</table>".encode(),
    "a.md": lambda: lines(" | ").replace("\r\n", "\r\n--|:-:|--:\r\n", 1).encode(),
    "comma.csv": lambda: lines(",").encode("utf-8-sig"),
    "semicolon.CSV": lambda: ("sep=;\r\n" + lines('";"', '"', '"') + ";;\r\n").encode(),
    "unicode.tsv": lambda: lines("\t").encode("utf-16"),
}


def passages(name, content):
    return passages_of(name, file_text(name, content))


@pytest.mark.parametrize("name", TABLES)
def test_every_row_comes_under_the_column_names_with_its_empty_cells(name):
    head, *rows = (f"| {' | '.join(row)} |" for row in ROWS)
    parts = [passage.partition(f"{head}\n|---|---|---|\n")[2] for passage in passages(name, TABLES[name]())]
    assert len(parts) > 2
    assert "\n".join(parts).split("\n") == rows


@pytest.mark.parametrize(
    ("encoding", "row"),
    [
        ("cp1252", ["Gießkanne für Gärten, grün", "12,50 €"]),
        ("cp1250", ["Wąż ogrodowy żółty", "12,50 zł"]),
        ("cp1251", ["Садовый насос", "1 200,00"]),
        ("gbk", ["花园水泵", "十二元"]),
    ],
)
def test_a_csv_is_read_in_the_code_page_that_excel_saved_it_in(encoding, row):
    (passage,) = passages("a.csv", f"Item;Price\r\n{';'.join(row)}\r\n".encode(encoding))
    assert passage.endswith(f"| {' | '.join(row)} |")


def test_a_workbook_gives_values_as_they_are_shown_under_its_title_and_each_table_its_own_names():
    rows = [["Prices for 2026"], [], ["Model", "Since", "Discount", "Code", "Note"]]
    rows += [["P1", datetime.date(2024, 2, 1), 0.15, "007", "red | blue\nor NA"], [], ["Part", "Stock"], ["seal", 4]]
    first, second = passages("a.xlsx", workbook(rows, C4="0%"))
    assert first.split("\n") == [
        "| Prices for 2026 |  |  |  |  |",
        "| Model | Since | Discount | Code | Note |",
        "|---|---|---|---|---|",
        r"| P1 | 2024-02-01 | 15% | 007 | red \| blue or NA |",
    ]
    assert second.startswith("| Part | Stock |") and "| seal | 4 |" in second


def test_text_saved_on_windows_reads_as_clean_text():
    for encoding in ("utf-8-sig", "utf-16"):
        assert passages("A.MD", "# 退货\r\nSeven days.\r\n".encode(encoding)) == ["退货\nSeven days."]


def test_html_gives_what_a_reader_sees_with_its_structure_and_links():
    assert " ".join(file_text("page.HTML", PAGE.encode()).split()) == (
        "Help ## Refunds Within 30 days, [by card](https://shop.example/card). 退款 & more A card ``` if x: # go ```"
    )


def test_html_is_read_in_the_encoding_that_it_declares():
    assert file_text("a.htm", '<meta charset="windows-1252"><p>£5 a day'.encode("cp1252")) == "£5 a day"


def test_html_with_thousands_of_unclosed_tags_is_read_whole_or_refused():
    assert file_text("old.html", b"<font>Text.<p>" * 3000 + b"The end.").endswith("The end.")
    with pytest.raises(RequestError, match="tags inside each other"):
        file_text("deep.html", b"Start." + b"<div>" * 3000 + b"Deep.")


def test_a_pdf_gives_its_pages_and_the_targets_of_its_links():
    pages = [
        paragraph('See <a href="https://shop.example/manual">the manual</a> first.'),
        PageBreak(),
        paragraph("Two."),
    ]
    assert file_text("a", pdf(*pages)).split() == [
        "See",
        "the",
        "manual",
        "<https://shop.example/manual>",
        "first.",
        "Two.",
    ]


def test_a_pdf_in_two_columns_is_read_as_prose():
    sentences = [f"Paragraph {n} runs on for so long that it must wrap in its narrow column." for n in range(12)]
    text = file_text("a.pdf", pdf(BalancedColumns(list(map(paragraph, sentences)), nCols=2)))
    assert text.split() == " ".join(sentences).split()


def test_a_pdfs_table_keeps_its_column_names_past_a_subheading_and_the_next_table_has_its_own():
    rows = [["Model", "Price"], ["Heron", "9"], ["For ponds", ""], ["Otter", "8"], ["Stoat", "7"]]
    content = pdf(Table(rows), paragraph("Spares"), Table([["Part", "Stock"], ["Seal", "4"]]))
    first, second = passages("a.pdf", content)
    assert first.startswith("| Model | Price |\n") and first.endswith("| Otter | 8 |\n| Stoat | 7 |")
    assert second == "| Spares |  |\n| Part | Stock |\n|---|---|\n| Seal | 4 |"


def test_code_in_a_pdf_is_not_taken_for_a_table():
    code = "for pump in pumps:\nprint pump now\nend of loop"
    assert file_text("a.pdf", pdf(Preformatted(code, getSampleStyleSheet()["Code"]))) == code


@pytest.mark.parametrize("alignment", ["TOP", "MIDDLE", "BOTTOM"])
def test_a_pdfs_cells_that_wrap_stay_in_their_row(alignment):
    rows = [
        ["Model", "About", "Price"],
        ["The large garden pump", "Quiet", "9"],
        ["Otter", "For ponds and small fountains", "8"],
    ]
    table = Table(
        [list(map(paragraph, row)) for row in rows], [70] * 3, style=[("VALIGN", (0, 0), (-1, -1), alignment)]
    )
    (passage,) = passages("a.pdf", pdf(table))
    assert [line for line in passage.split("\n") if "---" not in line] == [f"| {' | '.join(row)} |" for row in rows]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", b"%PDF-1.7 cut off", "not a readable PDF"),
        ("scan.pdf", pdf(Spacer(1, 1)), "OCR"),
        ("locked.pdf", pdf(paragraph("Text."), encrypt="secret"), "without a password"),
        ("a.docx", b"PK\x03\x04\0\0", "damaged"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        ("a.html", b"<script>app()</script>", "no text"),
        ("a.csv", b"", "no text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_named_with_the_cause(name, content, cause):
    with pytest.raises(RequestError, match=f"{name}.*{cause}"):
        file_text(name, content)


def test_a_small_file_that_unpacks_to_a_huge_one_is_refused():
    with (
        zipfile.ZipFile(io.BytesIO(saved(docx.Document()))) as source,
        zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb,
    ):
        for name in source.namelist():
            with bomb.open(name, "w") as part:
                part.write(source.read(name))
                for _ in range(300 if name == "word/document.xml" else 0):
                    part.write(b" " * 2**20)
    with pytest.raises(RequestError, match=r"bomb\.docx.*Split it"):
        file_text("bomb.docx", file.getvalue())


def test_a_file_with_too_much_text_is_refused():
    page = canvas.Canvas(file := io.BytesIO())
    page.beginForm("text")
    for line in range(50):
        page.drawString(0, 15 * line, "word " * 400)
    page.endForm()
    for _ in range(60):
        page.doForm("text")
        page.showPage()
    page.save()
    for name, content in {"long.pdf": file.getvalue(), "long.html": b"<p>%b</p>" % (b"word " * 200) * 5100}.items():
        with pytest.raises(RequestError, match=f"{name} has over 5,000,000 characters") as raised:
            file_text(name, content)
        assert raised.value.status == 413


@pytest.mark.parametrize(
    ("limit", "value", "cause"), [("MOST_SECONDS", 0.001, "takes more than"), ("MOST_MEMORY", 150 << 20, "150 MB")]
)
def test_a_conversion_is_held_to_a_time_and_an_amount_of_memory(monkeypatch, limit, value, cause):
    monkeypatch.setattr(files, limit, value)
    with pytest.raises(RequestError, match=cause):
        file_text("dense.html", b"<p><b>a</b></p>" * 200_000)
