"""Generated stand-ins for the files and variables that the manual's examples name."""

import numpy as np
import pandas as pd

ROWS = 600
draw = np.random.default_rng(0)
X = draw.normal(size=(ROWS, 3))
y = (X[:, 0] + draw.normal(size=ROWS) > 0).astype(int)
w = draw.uniform(0.5, 2, ROWS)
frame = pd.DataFrame(
    {
        "age": (45 + 10 * X[:, 0]).round(),
        "region": draw.choice(["city", "coast"], ROWS),
        "years": w,
        "claims": draw.poisson(w * np.exp(X[:, 0] / 2)),
    }
)


def write_samples(folder):
    frame.to_csv(folder / "policies.csv", index=False)
    frame.to_parquet(folder / "policies.parquet")
    (folder / "job.toml").write_text('data = { train = "policies.csv", label = "claims" }')

    penguins = pd.DataFrame({"bill": 44 + 5 * X[:, 0], "species": np.where(y, "Gentoo", "Adelie")})
    for name in ("penguins.csv", "new.csv", "test.csv"):
        penguins.to_csv(folder / name, index=False)

    reviews = pd.DataFrame({"review": np.where(X[:, 0] > 0, "very good", "bad"), "stars": 1 + y})
    reviews.to_csv(folder / "reviews.tsv", sep="\t", index=False)
    towns = pd.DataFrame({"miasto": np.where(X[:, 0] > 0, "Łódź", "Kraków"), "typ": y})
    towns.to_csv(folder / "miasta.csv", encoding="windows-1250", index=False)
