import pytest
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from context_mode.cli.document_files import files_under, text_of_file
from context_mode.errors import RequestError

PAGE = """<!doctype html><title>Help</title><style>p {color: red}</style><nav>Home</nav><!-- draft -->
<H2>Re<b>funds</b></H2><p>Within 30&nbsp;days,
   <a href="/x">by card</a>.<br>退款 &amp; more<script>track()</script><p hidden>Old.</p>
<ul><li>One<li>Two</ul><table><tr><th>Plan</th><th>Price</th></tr><tr><td>Pro</td><td>$9</td></tr></table>
<pre>if x:
    # go</pre>"""


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def pdf(path, *pages, password=None):
    def dictionary(**entries):
        return DictionaryObject({NameObject(f"/{name}"): value for name, value in entries.items()})

    writer = PdfWriter()
    font = dictionary(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, content = writer.add_blank_page(300, 300), StreamObject()
        content.set_data(f"BT /F 12 Tf 20 200 Td ({text}) Tj ET".encode())
        page[NameObject("/Resources")] = dictionary(Font=dictionary(F=font))
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner")
    writer.write(path)
    return path


def test_text_saved_on_windows_reads_as_clean_text(tmp_path):
    assert text_of_file(saved(tmp_path / "A.MD", "\ufeff# 退货\r\nSeven days.\r\n".encode())) == "# 退货\nSeven days."


def test_html_gives_what_a_reader_sees_with_its_structure(tmp_path):
    assert text_of_file(saved(tmp_path / "page.HTML", PAGE.encode())).split("\n\n") == [
        "Help",
        "## Refunds",
        "Within 30 days, by card.\n退款 & more",
        "One\nTwo",
        "Plan | Price\nPro | $9",
        "```\nif x:\n    # go\n```",
    ]


def test_deeply_nested_html_is_read(tmp_path):
    assert text_of_file(saved(tmp_path / "deep.html", b"<div>" * 3000 + b"Deep.")) == "Deep."


@pytest.mark.parametrize("password", [None, ""])
def test_a_pdf_that_opens_without_a_password_gives_its_pages(tmp_path, password):
    assert (
        text_of_file(pdf(tmp_path / "a.pdf", "Page one.", "Page two.", password=password)) == "Page one.\n\nPage two."
    )


@pytest.mark.parametrize(("text", "password", "advice"), [("", None, "OCR"), ("Text.", "secret", "without a password")])
def test_a_scanned_or_locked_pdf_says_what_to_do(tmp_path, text, password, advice):
    with pytest.raises(RequestError, match=advice):
        text_of_file(pdf(tmp_path / "a.pdf", text, password=password))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", b"%PDF-1.7 cut off", "not a readable PDF"),
        ("a.docx", b"PK\x03\x04\0\0", "binary"),
        ("a.txt", "Text".encode("utf-16"), "UTF-16"),
        ("a.txt", "ok\n退货".encode("gbk"), r"not UTF-8 \(line 2\)"),
        ("a.html", b"<script>app()</script>", "no text"),
    ],
)
def test_an_unreadable_file_is_named_with_the_cause(tmp_path, name, content, cause):
    with pytest.raises(RequestError, match=f"{name}.*{cause}"):
        text_of_file(saved(tmp_path / name, content))


def test_a_folder_gives_its_documents_by_their_paths_within_it(tmp_path):
    for name in ("b.TXT", "guide/a.md", "logo.png", ".git/notes.md", "node_modules/x/README.md"):
        saved(tmp_path / "docs" / name, b"Text.")
    (tmp_path / "docs" / "loop").symlink_to(tmp_path / "docs")
    given = [tmp_path / "docs", saved(tmp_path / "NOTICE", b"Text."), tmp_path / "NOTICE"]
    assert [name for name, _ in files_under(given)] == ["NOTICE", "b.TXT", "guide/a.md"]


def test_a_missing_path_an_empty_folder_and_a_clash_of_names_are_refused(tmp_path):
    (tmp_path / "empty").mkdir()
    clash = [saved(tmp_path / folder / "README.md", b"Text.") for folder in "ab"]
    for paths, cause in [([tmp_path / "absent"], "no file"), ([tmp_path / "empty"], "no documents"), (clash, "both")]:
        with pytest.raises(RequestError, match=cause):
            files_under(paths)
