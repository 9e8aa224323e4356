import pytest

from jaxswarm import InputError
from jaxswarm.yaml_files import MAX_BYTES, read_mapping

TEXT = "# 高度\nsize: [1, 2]\non_top: yes\nrate: 0.5\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12))
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{i + 1}: &a{i + 1} {{<<: [{f'*a{i}, ' * 9}]}}\n" for i in range(9)
)
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(30))


def read(tmp_path, content):
    path = tmp_path / "file.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_mapping(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings_and_line_ends(tmp_path, encoding, newline):
    content = TEXT.replace("\n", newline).encode(encoding)
    assert read(tmp_path, content) == {"size": [1, 2], "on_top": True, "rate": 0.5}


def test_numbers_are_decimal_or_stay_text(tmp_path):
    values = read(tmp_path, "a: [010, 1_000, 1:30, 2027-13-45, 1e-2, null]")["a"]
    assert values == [10, 1000, "1:30", "2027-13-45", "1e-2", None]


def test_modest_aliases_and_merges_work(tmp_path):
    assert read(tmp_path, "a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}")["b"] == {"x": 1, "y": 3}


BAD = {
    "is empty": "# nothing\n",
    "holds a list": "- 1\n",
    "line 3: the key 'a' is repeated": "a: 1\nb: 2\na: 3\n",
    "the key 'x' is repeated": "a: {x: 1, 'x': 2}",
    "a key must be a name": "[1]: 2",
    "line 2: .*cannot start any token": "a:\n\t- 1\n",
    "single document": "a: 1\n---\na: 2\n",
    "constructor for the tag": "a: !!python/name:len",
    "save it as UTF-8": "a: 1 # größe".encode("cp1252"),
    "larger than": b"#" * (MAX_BYTES + 1),
    "nested more than": "a: " + "[" * 100_000,
    "inside its own anchor": "a: &a [*a]",
    "line 7: aliases expand": BOMB,
    "aliases expand past 1,000,000": MERGES,
    "aliases expand .* 20 levels": CHAIN,
}


@pytest.mark.parametrize("message", BAD)
def test_refusals_name_the_file_and_the_cause(tmp_path, message):
    with pytest.raises(InputError, match=rf"file\.yaml.*{message}"):
        read(tmp_path, BAD[message])


@pytest.mark.parametrize("name", ["missing.yaml", "."])
def test_what_cannot_be_opened(tmp_path, name):
    with pytest.raises(InputError, match="cannot read"):
        read_mapping(tmp_path / name)


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u3000"])
def test_spaces_from_a_web_page_are_spaces(tmp_path, space):
    text = TEXT + "group:\n  cells:\n    - [1, 2] # one\n"
    assert read(tmp_path, text.replace(" ", space)) == read(tmp_path, text)
    assert read(tmp_path, f"rate{space}: 1") == {"rate": 1}
