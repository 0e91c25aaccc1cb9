"""Images as cameras and editors save them give the pixels that Pillow gives."""

import io
import struct
from pathlib import Path

import numpy as np
import pytest
import wolfepack as wp
from PIL import Image, ImageOps
from PIL.PngImagePlugin import PngInfo

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (3, 2, 3), np.uint8)).resize(
    (16, 24)
)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def turned(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return saved(PICTURE, kind, exif=exif)


def linear_png():
    chunks = PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 100_000))
    return saved(PICTURE, "PNG", pnginfo=chunks)


FILES = {
    "cmyk.jpg": saved(PICTURE.convert("CMYK"), "JPEG"),
    "stray.jpg": saved(PICTURE, "JPEG").replace(b"\xff\xda", b"\1\2\3\xff\xda", 1),
    "gamma.png": linear_png(),
    "turned.png": turned("PNG", 6),
} | {f"turned{orientation}.jpg": turned("JPEG", orientation) for orientation in range(1, 9)}


def train_on_photos():
    Path("job.toml").write_text("data.train = 'photos'\nmodel.l2 = 1\n")
    return wp.train("job.toml", out="run").model


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_read_as_pillow_reads_it(name):
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(FILES[name]))).convert("RGB")
    for path, content in {
        f"photos/a/{name}": FILES[name],
        "photos/b/negative.png": saved(ImageOps.invert(upright), "PNG"),
        "plain.png": saved(upright, "PNG"),
    }.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content)
    model = train_on_photos()
    ours, theirs = (model.predict_proba(path)[0] for path in (f"photos/a/{name}", "plain.png"))
    assert theirs[0] > 0.6
    np.testing.assert_allclose(np.log(ours), np.log(theirs), atol=5e-3)


def test_stray_bytes_do_not_excuse_a_file_that_is_cut_short():
    for label, content in (("a", FILES["stray.jpg"]), ("b", FILES["stray.jpg"][:-40])):
        Path("photos", label).mkdir(parents=True)
        Path("photos", label, "x.jpg").write_bytes(content)
    with pytest.raises(wp.InputError, match=r"b/x\.jpg"):
        train_on_photos()
