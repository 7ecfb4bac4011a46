import pytest

skimage = pytest.importorskip("skimage")
np = pytest.importorskip("numpy")


@pytest.fixture
def remap(example, tmp_path):
    """Returns the remapped array, or the message if `succeeds` is false."""

    def run(labels, table, *options, succeeds=True):
        source, text, output = (tmp_path / name for name in ("in.npy", "table.csv", "out.npy"))
        np.save(source, labels)
        text.write_bytes(table if isinstance(table, bytes) else table.encode())
        message = example(source, text, "-o", output, *options, succeeds=succeeds)
        assert output.exists() == succeeds
        return np.load(output) if succeeds else message

    return run


def test_segments_of_a_photograph_match_map_array(remap):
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
    ],
)
def test_a_table_reads_however_it_was_saved(remap, table):
    assert remap(np.array([2000, 1]), table).tolist() == [-1250, 0.5]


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
    ],
)
def test_bad_input_is_named(remap, table, options, cause):
    assert cause in remap(np.array([1, 2]), table, *options, succeeds=False)


def test_float_labels_are_refused(remap):
    assert "must be integers" in remap(np.ones(3), "1,2", succeeds=False)
