"""Small seeded data of every format.

Each function writes training data and unseen data into a folder. It returns the keys of [data], and
the name of the unseen data.
"""

# ruff: noqa: RUF001

import csv
import struct
import zlib

import numpy as np

ROWS = 600
UNSEEN = 60

# Each accent and vowel sign is a place where rules for splitting and folding words can differ.
_VOCABULARY = (
    "plain Words UPPER don't e-mail x2 42 under_score café CAFÉ cafe\u0301 nai\u0308ve Straße "
    "İstanbul ıslak Việt Vie\u0323\u0302t Москва МОСКВА и\u0306од Ελλάδα ΟΔΟΣ λόγος Հայաստան "
    "हिन्दी किताब कुतुब বাংলা தமிழ் น้ำ ที่นี่ كِتَاب كتب שָׁלוֹם می\u200cخواهم 東京 東京都、大阪。 "
    "か\u3099く カタカナ 한국어 ﬁne Ｗｉｄｅ a\u00a0b left—right «quoted» 🙂 ok👍🏽"
)
WORDS = _VOCABULARY.split(" ")


def _classes(random, scores, count):
    """Noisy, so that the classes overlap."""
    noisy = scores / scores.std() + random.normal(size=len(scores)) / 2
    return np.searchsorted(np.quantile(noisy, np.arange(1, count) / count), noisy)


def _levels(random, names, rows):
    """Cells of unequal frequency, and their effects. The first rows hold every level."""
    shares = 1 / np.arange(2, len(names) + 2)
    drawn = random.choice(len(names), rows, p=shares / shares.sum())
    drawn[: len(names)] = np.arange(len(names))
    return [names[level] for level in drawn], random.normal(size=len(names))[drawn]


def _table(folder, columns, encoding="utf-8", delimiter=",", **keys):
    rows = list(zip(*columns.values(), strict=True))
    for name, part in (("train.csv", rows[:-UNSEEN]), ("unseen.csv", rows[-UNSEEN:])):
        with (folder / name).open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows([list(columns), *part])
    return {"train": "train.csv", "label": "y", **keys}, "unseen.csv"


def mixed(folder, random, **keys):
    """Numbers of unlike scales, categories, missing cells, weights, and labels for each loss."""
    numbers = random.normal(size=(ROWS, 6)) @ (np.eye(6) + 0.5)
    colour, effects = _levels(random, ["red", "Green", "blue", "", "grey, dark"], ROWS)
    colour[-2:] = ["unseen", "GREEN"]
    zone, more = _levels(random, [10, 20, 30, 40], ROWS)
    scores = numbers @ random.normal(size=6) / 3 + effects + more
    cells = (numbers * [1, 100, 0.01, 1, 5, 1] + [0, 2000, 0, -3, 0, 0]).astype(object)
    cells[random.random(cells.shape) < 0.03] = ""
    cells[::41, 0] = "NA"
    labels = {
        "y": np.array(["low", "middle", "high"])[_classes(random, scores, 3)],
        "amount": scores + random.standard_t(3, ROWS),
        "other": numbers[:, 0] - scores + random.normal(size=ROWS),
        "count": random.poisson(np.exp(scores / scores.std() / 2)),
    }
    columns = {f"x{i}": column for i, column in enumerate(cells.T)}
    columns |= {"colour": colour, "zone": zone, "w": random.uniform(0, 2, ROWS), **labels}
    ignore = [name for name in labels if name not in keys.get("label", ["y"])]
    return _table(folder, columns, weight="w", categorical=["zone"], ignore=ignore, **keys)


def text(folder, random, **keys):
    drawn = [random.choice(len(WORDS), random.integers(1, 9)) for _ in range(ROWS)]
    effects = random.normal(size=len(WORDS))
    cells = [" ".join(WORDS[word] for word in row) for row in drawn]
    cells[-2:] = ["", "unseen नया words"]
    y = _classes(random, np.array([effects[row].sum() for row in drawn]), 3)
    return _table(folder, {"note": cells, "y": y}, text=["note"], **keys)


def windows_1252(folder, random):
    town, effects = _levels(random, ["Zürich", "Besançon", "Málaga", "Œuf €", "Århus"], ROWS)
    note, more = _levels(random, ["très bon", "DÉJÀ vu", "größer™", "cœur… Šárka"], ROWS)
    size = random.normal(size=ROWS)
    columns = {
        "größe": [f"{value:.3f}".replace(".", ",") for value in size],
        "town": town,
        "note": note,
        "y": np.array(["não", "sí"])[_classes(random, size + effects + more, 2)],
    }
    return _table(folder, columns, "cp1252", ";", text=["note"])


def categories(folder, random, levels):
    rows = 3 * ROWS
    scores = random.normal(size=rows)
    columns = {"x": scores.copy()}
    for count in levels:
        columns[f"of{count}"], effects = _levels(random, [f"k{i}" for i in range(count)], rows)
        scores += effects
    return _table(folder, columns | {"y": _classes(random, scores, 2)})


def libsvm(folder, random):
    """Training has only every third index. The unseen rows have the others, and larger ones."""
    effects = random.normal(size=400)
    for name, rows, pool in (("train", ROWS, range(3, 300, 3)), ("unseen", UNSEEN, range(1, 400))):
        indices = np.sort([random.choice(pool, 8, replace=False) for _ in range(rows)])
        values = random.uniform(0.1, 2, indices.shape)
        labels = 2 * _classes(random, (effects[indices] * values).sum(1), 2) - 1
        with (folder / f"{name}.svm").open("w") as file:
            for label, *row in zip(labels, indices, values, strict=True):
                print(label, *map("{}:{:.4f}".format, *row), file=file)
    return {"train": "train.svm"}, "unseen.svm"


def npy(folder, random):
    """Two columns are constant in training, but not in the unseen rows."""
    x = random.normal(size=(ROWS, 12)) @ (np.eye(12) + 0.3) * np.geomspace(0.3, 3, 12)
    y = _classes(random, np.tanh(x) @ random.normal(size=12), 3)
    x[:-UNSEEN, 4], x[:-UNSEEN, 7] = 2.5, 0
    np.save(folder / "train.npy", x[:-UNSEEN])
    np.save(folder / "labels.npy", y[:-UNSEEN])
    np.save(folder / "unseen.npy", x[-UNSEEN:])
    return {"train": "train.npy", "train_labels": "labels.npy"}, "unseen.npy"


def _images(random, rows, channels):
    patterns = random.normal(size=(3, 8, 8, channels))
    labels = np.arange(rows) % 3
    pixels = 128 + 15 * patterns[labels] + 40 * random.normal(size=(rows, 8, 8, channels))
    return pixels.clip(0, 255).astype(np.uint8), labels.astype(np.uint8)


def idx(folder, random):
    pixels, labels = _images(random, ROWS, 1)
    parts = {"train": pixels[:-UNSEEN, ..., 0], "unseen": pixels[-UNSEEN:, ..., 0]}
    for name, array in (parts | {"labels": labels[:-UNSEEN]}).items():
        header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        (folder / f"{name}.idx").write_bytes(header + array.tobytes())
    return {"train": "train.idx", "train_labels": "labels.idx"}, "unseen.idx"


def _png(pixels):
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def pngs(folder, random):
    for row, (pixels, label) in enumerate(zip(*_images(random, ROWS // 2, 3), strict=True)):
        path = folder / ("unseen" if row < UNSEEN else "train") / f"kind{label}/{row}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_png(pixels))
    return {"train": "train", "image_size": [6, 6]}, "unseen"
