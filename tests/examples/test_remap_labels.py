import gzip
import io

import pytest

np = pytest.importorskip("numpy")


@pytest.fixture
def remap(example, tmp_path):
    """Returns the remapped array, or the message if `status` is that of a failure."""

    def run(labels, table, *options, status=0):
        source, text, output = (tmp_path / name for name in ("in.npy", "table.csv", "out.npy"))
        np.save(source, labels)
        text.write_bytes(table if isinstance(table, bytes) else table.encode())
        message = example(source, text, "-o", output, *options, status=status)
        assert list(tmp_path.glob("out*")) == ([output] if status == 0 else [])
        return np.load(output) if status == 0 else message

    return run


def test_segments_of_a_photograph_match_map_array(remap):
    skimage = pytest.importorskip("skimage")
    photograph = skimage.data.astronaut()
    labels = skimage.segmentation.felzenszwalb(photograph, scale=60, min_size=10)
    ids = np.unique(labels)[::2]
    brightness = np.array([photograph[labels == i].mean() for i in ids])
    table = "segment,brightness\n" + "".join(
        f"{i},{b}\n" for i, b in zip(ids, brightness, strict=True)
    )
    assert len(ids) > 300
    assert np.array_equal(
        remap(labels, table, "--missing", 0), skimage.util.map_array(labels, ids, brightness)
    )


@pytest.mark.parametrize(
    "table",
    [
        "1,0.5\n2000,-1250\n",
        "\ufefflabel,value\r\n1,0.5\r\n2000,-1250\r\n,\r\n",
        "label\tvalue\r1\t0.5\r2000\t-1.25E+03".encode("utf-16"),
        "Größen 2024;\n\nlabel;wert\n1;0,5\n2.000;-1.250,00\n".encode("cp1252"),
        '# made by a script\n"label","value, in µm"\n"1"," 0.5"\n"2,000","-1,250"\n',
        "sep=;\n;1;0.5;\n;2000.0;\u22121250;\n;1;0.5;\n",
        "1.000E+00,5.000E-01\n2.000E+03,-1.250E+03\n",
        "  1   0.5\n2000 -1250\n",
        "1 0,5\n2000 -1250,00\n",
        "1,5.0D-01\n2000,-1.25D+03\n",
        "\ufefflabel,value\n1,0.5\n\ufefflabel,value\n2000,-1250\n",
        "value,label\n0.5,1\n-1250,2000\n",
        '" Values ",Labels\u00a0\n0.5,1\n-1250,2000\n',
        "\ufeffvalue\tlabel\n0.5\t1\n-1250\t2000\n".encode("utf-16-be"),
        "value,label\nmm,none\n0.5,1\n-1250,2000\n",
        "Labels\n1\t0.5\n2000\t-1250\n",
        "Run 3 of 4\n1\t0.5\n2000\t-1250\n",
        "Sizes, in mm\n,1,0.5\n,2000,-1250\n",
        "# value label\n0.5 1\n-1250 2000\n",
        'note,value,label\n"two\n# lines, ""quoted""",0.5,1\n,-1250,2000\n',
        "label,value,note\n1,0.5,slices 3 to 4 of 9\n2000,-1250,slices 5 to 6 of 9\n",
        ",label,2024\n0,1,0.5\n1,2000,-1250\n",
        # pandas, then R's write.csv, write.csv2 and write.table.
        ",label,value\n0,1,0.5\n1,2000,-1250\n",
        '"","label","value"\n"1",1,0.5\n"2",2000,-1250\n',
        '"";"id";"area"\n"1";1;0,5\n"2";2000;-1250\n',
        '"id" "area"\n"1" 1 0.5\n"2" 2000 -1250\n',
        "label\tvalue\n1\t1\t0.5\n2\t2000\t-1250\n",
    ],
)
def test_a_table_reads_however_it_was_saved(remap, table):
    assert remap(np.array([2000, 1]), table).tolist() == [-1250, 0.5]


@pytest.mark.parametrize("names", [["label", "value"], ["id", "area"], [0, 1]])
@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}, {"quoting": 1}])
def test_exports_from_pandas_read_like_a_clean_table(remap, names, style):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame([(7, 0.1), (3, 1e-20), (12, -2.5)], columns=names)
    for export in (frame, pandas.Series(dict(frame.itertuples(index=False)))):
        assert remap(np.array([3, 12, 7]), export.to_csv(**style)).tolist() == [1e-20, -2.5, 0.1]


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("label,area,mean\n1,10,0.5\n", ["--value-column", "mean"]),
        ("label,area,mean\n1,10,0.5\n", ["--value-column", 3]),
        ("quantità,area,ID\n0.5,10,1\n", ["--label-column", "id", "--value-column", "quantità"]),
        ("0.5,10,1\n", ["--label-column", 3, "--value-column", 1]),
        ("0.5,1\n", ["--label-column", 2]),
        ("id,label\n1,0.5\n", ["--label-column", "id"]),
        ("id,2023,2024\n1,10,0.5\n", ["--label-column", "id", "--value-column", 2024]),
        (",0,1\n0,1,0.5\n", ["--label-column", 0, "--value-column", 1]),
    ],
)
def test_flags_choose_columns_by_name_or_number(remap, table, options):
    assert remap(np.array([1]), table, *options).tolist() == [0.5]


@pytest.mark.parametrize(("mark", "expected"), [("point", [0, 5]), ("comma", [250.5, 0])])
def test_the_decimal_mark_settles_a_doubtful_separator(remap, mark, expected):
    out = remap(np.array([1, 1250]), "1 250,5\n", "--decimal", mark, "--missing", 0)
    assert out.tolist() == expected


@pytest.mark.parametrize("dtype", ["u1", "i2", ">i4", "u8"])
def test_type_shape_and_order_are_kept(remap, dtype):
    labels = np.asfortranarray(np.array([[1, 2, 44], [2, 2, 1]], dtype))
    out = remap(labels, "1,2\n2,1\n300,7\n", "--missing", "keep")
    assert out.tolist() == [[2, 1, 44], [1, 1, 2]]
    assert out.dtype == labels.dtype.newbyteorder("=") and out.flags.f_contiguous


def test_values_stay_exact(remap):
    labels = np.array([-1, 9], "i1")
    assert remap(labels, f"-1,{2**64 - 1}\n9,0").tolist() == [2**64 - 1, 0]
    assert remap(labels, "9,0.251", "--missing", "keep").tolist() == [-1, 0.251]
    out = remap(labels, "9,-1e-7", "--missing", "nan", "--dtype", "float32")
    assert np.isnan(out[0]) and out[1] == np.float32(-1e-7)
    assert remap(labels, "-1;1,250\n9;2", "--decimal", "comma").tolist() == [1.25, 2]
    assert remap(labels, "9,1", "--missing", "-inf").tolist() == [-np.inf, 1]


@pytest.mark.parametrize("size", [0, 2**24 + 5])
def test_any_number_of_slabs(remap, size):
    labels = (np.arange(size) // 1000).astype("u2")
    expected = np.where(labels == 16777, 3, labels)
    assert np.array_equal(remap(labels, "16777,3", "--missing", "keep"), expected)


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        ("1,5\n", [], "label 2, at flat index 1"),
        ("1,5\n2,6\n1,7\n", [], "line 3: label 1 already has another value"),
        ("1,5\n12abc,6\n", [], "line 2: '12abc' is not a number"),
        ("12abc,6\n1,5\n", [], "line 1: '12abc' is not a number"),
        ("1,5\n2.5,6\n", [], "line 2: the label '2.5' is not a whole number"),
        ("1,5\n2,\n", [], "line 2: expected a label and a value"),
        ("#N/A,6\n1,5\n", [], "line 1: '#N/A' is not a number"),
        ("1,5,6\n", [], "found 3 column(s)"),
        ("1;1,250\n2;3\n", [], "--decimal"),
        ("1,5\n2,256\n", ["--dtype", "uint8"], "line 2: '256' does not fit uint8"),
        ("label,value\n", [], "no row with a label and a value"),
        ("label,area,mean\n1,10,0.5\n", [], "3 'mean'; choose with --label-column and --value-"),
        (",area,mean\n1,10,5\n2,20,6\n", [], "choose with --label-column"),
        ("id,label\n1,5\n2,6\n", [], "could be in either of the columns 1 'id', 2 'label'"),
        ("label,value,value\n1,5,6\n", [], "two columns are called 'value'"),
        ("id,area\n1,5\n", ["--value-column", "mean"], "the columns are 1 'id', 2 'area'"),
        ("1,5\n", ["--label-column", 0], "--label-column is '0'"),
        ("label,value\n1,0,5\n", ["--value-column", 2], "among 2 columns, but found 3"),
        ("1 250,5\n", [], "the separator may be a comma or a space"),
        ('1,5\n2,"6\n', [], "line 2: a quote is not closed"),
        (gzip.compress(b"1,5\n2,6\n", mtime=0), [], "unpack"),
        ("1,5\n2,6".encode("utf-16") + b"\x00\xdc", [], "line 2: this is not valid UTF-16"),
    ],
)
def test_bad_input_is_named(remap, table, options, cause):
    assert cause in remap(np.array([1, 2]), table, *options, status=1)


@pytest.mark.parametrize(
    "options", [["--missing", "1,5"], ["--dtype", "int7"], ["--decimal"], ["--what"], ["third"]]
)
def test_a_wrong_command_line_is_named(remap, options):
    assert options[0] in remap(np.array([1]), "1,5", *options, status=2).splitlines()[0]


@pytest.mark.parametrize("dtype", ["f4", "f8", ">f8"])
def test_whole_floats_are_labels(remap, dtype):
    out = remap(np.array([-3, -0.0, 2**40], dtype), "-3,1\n0,2\n", "--missing", "keep")
    assert out.dtype == np.int64 and out.tolist() == [1, 2, 2**40]


@pytest.mark.parametrize("label", [1.5, 1e-9, np.nan, np.inf, 1e30])
def test_other_floats_are_refused(remap, label):
    message = remap(np.array([1, label]), "1,2", status=1)
    assert f"holds {label} at flat index 1, but labels must be integers" in message


@pytest.mark.parametrize(
    "script",
    [
        "cat in.npy | example - table.csv -o -",
        "cat table.csv | example in.npy - -o /dev/stdout",
        "example <(cat in.npy) <(cat table.csv) -o >(cat)",
        "mkfifo pipe; timeout 60 cp in.npy pipe & example pipe table.csv -o -",
        "printf early >log; example in.npy table.csv -o /dev/stdout >>log; tail -c +6 log",
        "example in.npy table.csv -o in.npy; cat in.npy",
    ],
)
def test_any_kind_of_file_is_read_and_written(shell, tmp_path, script):
    labels = np.arange(100_000)
    np.save(tmp_path / "in.npy", labels)
    (tmp_path / "table.csv").write_text("7,-1\n")
    out = np.load(io.BytesIO(shell(script.replace(" -o ", " --missing keep -o "))))
    assert np.array_equal(out, np.where(labels == 7, -1, labels))


@pytest.mark.parametrize(
    ("size", "output", "cause"),
    [
        (-1, "out.npy", "is cut short: it has 2 elements"),
        (40, "out.npy", "damaged header"),
        (0, "out.npy", "is not a .npy file"),
        (None, "out.npy.gz", "compressed"),
    ],
)
def test_a_failure_keeps_the_earlier_output(example, tmp_path, size, output, cause):
    source, table, output = (tmp_path / name for name in ("in.npy", "table.csv", output))
    np.save(source, np.ones(3, int))
    source.write_bytes(source.read_bytes()[:size])
    table.write_text("1,2")
    output.write_text("earlier")
    assert cause in example(source, table, "-o", output, status=1)
    assert output.read_text() == "earlier" and len(list(tmp_path.iterdir())) == 3
