import pandas as pd
import pytest

from rsfeature import RsfeatureError
from rsfeature.storage.csv_files import read_csv_table, write_csv_table


def parse_csv(tmp_path, text, **options):
    (tmp_path / "a.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_csv_table(tmp_path / "a.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        "name,value\nwater,1.5\nNone,20\n",
        "\ufeffName;VALUE\r\nwater;1,5\r\n;\r\nNone;20\r\n",
        "Fields, as surveyed;\n\nname;value\nwater;1,5\nNone;20",
        "Fields\nname\tvalue\t\t\nwater\t1.5\t\t\nNone\t20\t\t\n\n",
        'name , value\n water , "1,5"\nNone,20\n',
        "sep=;\nname;value\nwater;1.5\nNone;20\n",
        ",name,value\n0,water,1.5\n1,None,20\n",
    ],
)
def test_read_csv_table_detects_dialect(tmp_path, text):
    expected = {"name": ["water", "None"], "value": [1.5, 20]}
    assert parse_csv(tmp_path, text, parse_numbers=True).to_dict("list") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('path\n"a,b.tif"\n', {"path": ["a,b.tif"]}),
        (
            "path,scene,mask\na.tif,007,\nb.tif\n",
            {"path": ["a.tif", "b.tif"], "scene": ["007", ""], "mask": ["", ""]},
        ),
        ("id,name\n", {"id": [], "name": []}),
        ("Batch\npath,mask\na.tif,\nb.tif,\n", {"path": ["a.tif", "b.tif"], "mask": ["", ""]}),
    ],
)
def test_read_csv_table_keeps_cells_as_text(tmp_path, text, expected):
    assert parse_csv(tmp_path, text).to_dict("list") == expected


def test_read_csv_table_indexes_rows_by_line_number(tmp_path):
    assert parse_csv(tmp_path, "Title\n\na,b\n1,2\n\n3,4\n").index.tolist() == [4, 6]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;b\n1.234;x\n2.500;y\n", "'1.234' may have a decimal mark or a thousands separator"),
        ('a,b\n"1,234",x\n', "'1,234' may have a decimal mark"),
        ("a,b\n1,x\n2,y\n3,y,z\n", "Line 4 .* more cells"),
        ("a,A\n1,2\n", "two columns named 'a'"),
        ("a,b\n1,é\n".encode("latin-1"), "CSV UTF-8"),
        ("\n", "empty"),
    ],
)
def test_read_csv_table_rejects_ambiguous_or_malformed_file(tmp_path, text, cause):
    with pytest.raises(RsfeatureError, match=cause):
        parse_csv(tmp_path, text, parse_numbers=True)


def test_write_csv_table_escapes_formulas_and_round_trips(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "@x", "-a", "b"], "value": [-1, 2, 3, 4]})
    write_csv_table([frame[:1], frame[1:]], tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "'=name,value\n'=1+1,-1\n'@x,2\n'-a,3\nb,4\n"
    assert read_csv_table(tmp_path / "a.csv", parse_numbers=True).to_dict("list") == frame.to_dict("list")
