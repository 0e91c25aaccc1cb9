"""Images as cameras and editors save them give the pixels that Pillow gives."""

import io
import os
import struct
import zlib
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


def deep_png(values):
    """Pillow writes 16 bits only in grey."""

    def chunk(kind, content):
        checksum = struct.pack(">I", zlib.crc32(kind + content))
        return struct.pack(">I", len(content)) + kind + content + checksum

    height, width, channels = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, (0, 4, 2, 6)[channels - 1], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = {b"IHDR": header, b"sRGB": b"\0", b"IDAT": zlib.compress(rows), b"IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in chunks.items())


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_sixteen_bits_are_kept_beside_eight(channels):
    deep = np.random.default_rng(0).integers(0, 65536, (4, 5, channels))
    has_alpha = channels % 2 == 0
    opacity = deep[..., -1:] / 65535 if has_alpha else 1
    seen = deep[..., : channels - has_alpha] / 65535 * opacity + 1 - opacity
    plain = Image.new("L", (5, 4), 200)
    for path, content in (("a/0.png", deep_png(deep)), ("b/0.png", saved(plain, "PNG"))):
        Path("photos", path).parent.mkdir(parents=True)
        Path("photos", path).write_bytes(content)
    model = train_on_photos()
    pixels = np.stack([seen, np.full_like(seen, 200 / 255)])
    want = model.predict_proba(pixels)
    np.testing.assert_allclose(model.predict_proba("photos"), want, atol=1e-5)
    whole = (pixels * 65535).round().astype(np.uint16)
    np.testing.assert_allclose(model.predict_proba(whole), want, atol=1e-5)


def test_sixteen_bits_survive_resizing_and_a_folders_name_may_be_any_bytes():
    for name, level in ((b"caf\xe9", 40_000), (b"tea", 40_060)):
        Path("photos", os.fsdecode(name)).mkdir(parents=True)
        Path("photos", os.fsdecode(name), "0.png").write_bytes(deep_png(np.full((6, 6, 1), level)))
    model = wp.train(data="photos", overrides={"data.image_size": [2, 2], "model.l2": 1e-9}).model
    assert list(model.predict("photos")) == ["caf\\xe9", "tea"]
