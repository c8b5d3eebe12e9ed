import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from feature_extraction.errors import InputError
from feature_extraction.files import read_text


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("text") / "file"


@settings(max_examples=200)
@given(st.text(max_size=12) | st.text("ab ,\r\néÃ©½°", max_size=8), st.sampled_from(["utf-8", "utf-8-sig"]))
@example(",aaa©b", "utf-8")
@example("# coding: cp1252\né", "utf-8")
@example("+/v8 is no mark", "utf-8")
def test_valid_utf8_reads_as_python_reads_it(path, text, encoding):
    path.write_bytes(text.encode(encoding))
    assert read_text(path) == path.read_text("utf-8-sig")


@pytest.mark.parametrize("repeats", [1, 300])
@pytest.mark.parametrize(("mark", "encoding"), [("", "cp1252"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")])
def test_windows_encodings_and_line_endings(path, mark, encoding, repeats):
    line = "a,1,5,she\N{RIGHT SINGLE QUOTATION MARK}s in the café"
    path.write_bytes((mark + f"{line}\r\n{line}\r" * repeats).encode(encoding))
    assert read_text(path) == f"{line}\n{line}\n" * repeats


@pytest.mark.parametrize(("text", "encoding"), [("человек открывает дверь", "cp1251"), ("一个人打开门", "gbk")])
def test_another_code_page_is_refused(path, text, encoding):
    path.write_bytes(f"video,start,end,query\na,1,5,{text}\n".encode(encoding))
    with pytest.raises(InputError, match="save the file as UTF-8"):
        read_text(path)
