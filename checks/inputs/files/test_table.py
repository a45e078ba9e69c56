"""Files as people save them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import sys
import tarfile
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import two_numbers as tn
from _two_numbers.inputs.files.headers import FileOptions
from _two_numbers.inputs.files.table import Table
from checks.support import HERE, Case, judged, optional, random_votes, ready, sample

FLAGS = "--y y --group country --test is_test --pred pred --n-boot 20"


JUDGE_FLAGS = "--human human --judge judge --question question --n-boot 20"


def tidy_table():
    call = ready(rows=24, axes=1, groups=3)
    table = pd.DataFrame({"country": np.array(["NA", "Côte d'Ivoire", "06037"])[call["g"]]})
    return table.assign(y=call["y"].round(2), is_test=1 - call["train"], pred=call["pred"].round(2))


def resavings(table):
    """The same table as people and programs save it: (file name, bytes)."""
    text = table.to_csv(index=False, lineterminator="\n")
    header, body = text.split("\n", 1)
    german = table.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    numbered = table.to_csv(sep=" ", quoting=csv.QUOTE_NONNUMERIC).split(" ", 1)[1]
    texts = [
        "\ufeffResults, spring run\n\n"
        + header.upper().replace(",", " , ")
        + "\n\n"
        + body
        + ",,,\n \n",
        "sep=;\r\n" + german,
        text.replace("\n", "\r"),
        text.replace(",", ", "),
        header + "\n" + body.replace("\n", ",\n"),
        table.to_csv(quoting=csv.QUOTE_ALL, decimal=","),
        table.iloc[:, ::-1].to_csv(index=False, sep="|"),
        numbered,
        text.replace("ô", "o\u0302", 1).replace(",-", ",\u2212"),
        table.to_json(orient="records", lines=True),
        table.to_json(orient="records"),
        json.dumps(json.loads(table.to_json()), sort_keys=True),
        table[:9].to_csv(index=False)
        + "\ufeff"
        + table[9:].to_csv(index=False, quoting=csv.QUOTE_ALL),
        table[:9].to_csv() + table[9:].to_csv(),
        header + ",\n" + body,
    ]
    yield from (("t.csv", each.encode()) for each in texts)
    yield "t.csv", german.encode("cp1252")
    yield "t.txt", table.to_csv(index=False, sep="\t").encode("utf-16")
    yield "t.csv.gz", gzip.compress(text.encode())
    yield "t.csv.bz2", bz2.compress(text.encode())
    yield "t.csv.xz", lzma.compress(text.encode())
    yield "t.csv.gz", text.encode()
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in ("data/", "data/.DS_Store", "__MACOSX/data/._t.csv"):
            archive.writestr(name, "")
        archive.writestr("data/t.csv", text)
    yield "t.zip", packed.getvalue()
    member = tarfile.TarInfo("t.csv")
    member.size = len(text.encode())
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(text.encode()))
    yield "t.tar.gz", packed.getvalue()


def table_of(text, labels=(), values=()):
    Path("t.csv").write_text(text, "utf-8")
    return Table.read("t.csv", FileOptions(list(labels), list(values), [], None, None))


class Files(Case):
    def setUp(self):
        super().setUp()
        self.table = t = tidy_table()
        self.clean = tn.report(t.y, t.country, t.is_test == 0, pred=t.pred, n_boot=20)

    def saved(self, table=None, flags=FLAGS, **changes):
        (self.table if table is None else table).assign(**changes).to_csv("t.csv", index=False)
        return f"t.csv {flags}"

    def edited(self, column, row, value):
        return self.saved(
            **{column: self.table[column].astype(object).mask(self.table.index == row, value)}
        )

    def is_clean(self, line):
        keys = ("n_test", "n_groups_test", "B", "H", "CPG", "CPG_ci_rows")
        self.near(self.numbers(line), **{key: self.clean[key] for key in keys})

    def test_resaved_tables(self):
        for name, content in resavings(self.table):
            with self.subTest(content=content[:70]):
                Path(name).write_bytes(content)
                self.is_clean(f"{name} {FLAGS}")

    def test_resaved_votes(self):
        votes = random_votes(rows=80).replace("m1", "modèle")
        for name, content in resavings(votes):
            with self.subTest(content=content[:70]):
                Path(name).write_bytes(content)
                R = self.numbers(f"judge {name} {JUDGE_FLAGS}")
                self.near(R, **{key: judged(votes)[key] for key in ("n_test", "H", "B", "CPG")})

    def test_parquet(self):
        optional("pyarrow")
        self.table.set_index("country").to_parquet("t.parquet")
        self.is_clean(f"t.parquet {FLAGS}")
        self.table.to_parquet("t.parquet.gz", compression="gzip")
        self.is_clean(f"t.parquet.gz {FLAGS}")
        ids = pd.factorize(self.table.country)[0]
        gapped = pd.Index([*(ids + 2**60).tolist(), None], "Int64", name="country")
        self.table.iloc[[*range(24), 0], 1:].set_axis(gapped).to_parquet("t.parquet")
        self.is_clean(f"t.parquet {FLAGS}")
        for floats in (ids + 2.0**60, np.float32(ids + 2**25)):
            self.table.assign(country=floats).to_parquet("t.parquet")
            self.fails(f"t.parquet {FLAGS}", "labels may have merged")

    def test_excel_finds_the_sheet_and_the_header(self):
        optional("openpyxl")
        with pd.ExcelWriter("t.xlsx") as book:
            pd.DataFrame({"notes": ["see the next sheet"]}).to_excel(book, sheet_name="about")
            self.table.to_excel(book, sheet_name="data", startrow=2)
        self.is_clean(f"t.xlsx {FLAGS}")

    def test_a_missing_extra_gives_its_install_command(self):
        with mock.patch.dict(sys.modules, matplotlib=None):
            self.fails(self.saved() + " --plot p.png", "pip install matplotlib")

    def test_na_is_a_label_until_told_otherwise(self):
        self.assertRegex(self.command(self.saved())[2], "^note: 'NA'.*label.*--na NA[^\n]*\n$")
        R = self.numbers(self.saved() + " --na NA")
        self.assertEqual(R["dropped_rows"], {"no group": (self.table.country == "NA").sum()})

    def test_flags_in_words(self):
        test = self.table.is_test == 1
        for yes, no in (("True", "False"), ("test", "Train"), ("Y", "n"), ("1.0", "0.0")):
            self.is_clean(
                self.saved(is_test=np.where(test, yes, no), pred=self.table.pred.where(test, "x"))
            )
        self.is_clean(self.saved(flags=FLAGS.replace("--test", "--train"), is_test=~test))
        line = self.saved(is_test=np.where(test, "test", ["train", "validation"] * 12))
        self.fails(line, "'validation'.*--test-value")
        self.is_clean(line + " --test-value test")

    def test_labels_spelled_two_ways(self):
        for usual, other in (("NA", "na"), ("06037", "6037")):
            line = self.edited(
                "country", self.table.query("is_test == 1 and country == @usual").index[0], other
            )
            self.fails(line, f"'{usual}' and '{other}'")
            self.is_clean(line + " --labels merge")
            self.near(self.numbers(line + " --labels exact"), n_groups_test=4)
        line = self.edited("country", 0, f" {self.table.country[0]} ")
        self.is_clean(line)
        self.near(self.numbers(line + " --labels exact"), unseen_test_rows=1)

    def test_a_rare_spelling_matters_only_on_a_test_row(self):
        large = pd.concat([self.table] * 300, ignore_index=True).replace("NA", "Chad")
        line = self.saved(large, country=large.country.mask(large.index == 1, "chad"))
        self.assertRegex(self.command(line)[2], "^note: .*'Chad' and 'chad'")
        self.fails(
            self.saved(large, country=large.country.mask(large.index == 0, "chad")), "'chad'"
        )

    def test_bad_cells_are_located(self):
        self.fails(self.edited("y", 9, "3l.4"), "'y', line 11: '3l.4'")
        self.fails(self.edited("y", 9, "12,5"), "line 11: '12,5'.*--decimal ,")
        self.fails(self.edited("y", 9, "inf"), "line 11.*infinite")
        self.fails(self.edited("pred", 3, ""), "'pred', line 5.*missing")
        self.fails(self.saved(y=self.table.y.map("{} kg".format)), "not numeric.* kg'")
        self.fails(self.saved().replace("country", "contry"), "did you mean 'country'")

    def test_a_shifted_row_is_refused(self):
        Path("t.csv").write_text(self.table.to_csv(index=False) + "NA,12,1,0,\n", "utf-8")
        self.fails(f"t.csv {FLAGS}", "line 26 has more fields")

    def test_cells_that_span_lines_are_noted_and_counted(self):
        line = self.saved(name="two\nlines, with commas, in, one, cell")
        self.is_clean(line)
        self.assertIn("several lines in 24 rows, first from line 2", self.command(line)[2])
        self.fails(self.saved(name="a\nb", y=["x", *self.table.y[1:]][::-1]), "line 48")

    def test_sentinels_match_by_value(self):
        line = self.saved(y=["n/a", "-99.00", *self.table.y[2:]]) + " --na=-99"
        self.assertEqual(self.numbers(line)["dropped_rows"], {"no target": 2})

    def test_long_ids_in_json_stay_apart(self):
        ids = 2**60 + pd.factorize(self.table.country)[0]
        lines = self.table.assign(country=ids).to_json(orient="records", lines=True)
        Path("t.jsonl").write_text(lines + '{"country": null}\n')
        self.is_clean(f"t.jsonl {FLAGS}")
        columns = self.table.assign(country=ids).to_dict()
        Path("t.json").write_text(json.dumps(columns | {"y": columns["y"] | {24: 1.5}}))
        self.is_clean(f"t.json {FLAGS}")

    def test_classes_however_they_are_typed(self):
        t, flags = self.table, FLAGS + " --metric accuracy"
        H = ((t.y > 0) == (t.pred > 0))[t.is_test == 1].mean()
        for yes, no in (("TRUE", "FALSE"), ("1", "0"), ("7B", "13B"), ("1", "other")):
            y, pred = (np.where(column > 0, yes, no) for column in (t.y, t.pred))
            line = self.saved(flags=flags, y=y, pred=np.where(t.is_test, pred, "NA"))
            self.near(self.numbers(line), H=H)
        self.fails(self.saved(y=t.y.map("about {}".format)), "nearly every value is new")

    def test_thousands_or_decimals(self):
        large = self.table.assign(y=(self.table.y + 50) * 100, pred=(self.table.pred + 50) * 100)
        self.is_clean(self.saved(large, y=large.y.map("{:,.2f}".format)))
        line = self.saved(large, y=large.y.map("{:,.0f}".format))
        self.fails(line, "decimals or thousands")
        self.is_clean(line + " --decimal .")

    def test_dates(self):
        days = pd.Timestamp("2001-01-01") + pd.to_timedelta(np.arange(24) * 45, "D")
        B, flags = (
            tn.report(days, self.table.country, self.table.is_test == 0)["B"],
            FLAGS.split(" --pred")[0],
        )
        for style in ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%Y/%m/%d"):
            self.near(self.numbers(self.saved(flags=flags, y=days.strftime(style))), B=B)
        self.fails(
            self.saved(flags=flags, y=days.strftime("%m/03/%Y")), "day and month are ambiguous"
        )

    def test_incomplete_rows_leave_with_their_features(self):
        call = sample(axes=1)
        table = pd.DataFrame({"y": call["y"][:, 0], "g": call["g"], "test": 1 - call["train"]})
        table.loc[[3, 4], "y"], table.loc[50, "g"], table.loc[70, "test"] = np.nan, np.nan, np.nan
        np.save("x.npy", call["X"])
        R = self.numbers(self.saved(table, "--y y --group g --test test --features x.npy"))
        self.assertEqual(R["dropped_rows"], {"no target": 2, "no group": 1, "no split flag": 1})
        kept = table.notna().all(axis=1).to_numpy()
        self.near(R, CPG=tn.report(**{name: values[kept] for name, values in call.items()})["CPG"])

    def test_a_blank_in_one_of_several_columns_names_it(self):
        line = self.saved(flags="--y y,z --group country --test is_test", z=[None, *range(23)])
        self.assertEqual(self.numbers(line)["dropped_rows"], {"no target in column 'z'": 1})

    def test_a_short_row_is_refused(self):
        for separator in ",;\t| ":
            for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
                text = self.table.assign(note="x").to_csv(
                    index=False, sep=separator, quoting=quoting
                )
                for tail in (separator.join("a012") + "\n", "a"):
                    Path("t.csv").write_text(text + tail, "utf-8")
                    self.fails(f"t.csv {FLAGS}", "line 26 has . fields? where 5 are expected")

    def test_a_repeated_header_is_no_class(self):
        table = self.table.assign(y=np.where(self.table.y > 0, "up", "down")).drop(columns="pred")
        flags = "--y y --group country --folds 2 --n-boot 0"
        Path("t.csv").write_text(2 * table.to_csv(index=False), "utf-8")
        self.assertEqual(self.numbers(f"t.csv {flags}")["settings"]["classes"], ["down", "up"])
        turned = table[["y", "country", "is_test"]]
        Path("t.csv").write_text(table.to_csv(index=False) + turned.to_csv(index=False), "utf-8")
        self.fails(f"t.csv {flags}", "line 26 is another header")
        renamed = table.rename(columns={"y": "label"})
        Path("t.csv").write_text(table.to_csv(index=False) + renamed.to_csv(index=False), "utf-8")
        self.fails(f"t.csv {flags}", "line 26 is another header")

    def test_two_encodings_in_one_file(self):
        text = self.table.to_csv(index=False)
        Path("t.csv").write_bytes(text.encode() + text.encode("cp1252"))
        self.fails(f"t.csv {FLAGS}", "CÃ´te.* is another label in another encoding")

    def test_a_full_stop_makes_another_word(self):
        words = np.array(["a", "a.", "A.M."])[pd.factorize(self.table.country)[0]]
        self.is_clean(line := self.saved(country=words))
        self.assertEqual(self.command(line)[2], "")
        line = self.edited("country", 0, "NA.")
        self.assertIn("'NA' and 'NA.' in column 'country' were read as two", self.command(line)[2])

    def test_labels_that_all_look_like_numbers_stay_text(self):
        for labels in (["06037", "6037"], ["1.1", "1.10"], ["TRUE", "True"]):
            table = table_of("g,y\n" + "".join(f"{label},1\n" for label in labels), "g", "y")
            self.assertEqual(table.text("g").tolist(), labels)

    def test_identifiers_rounded_by_a_spreadsheet(self):
        codes = pd.factorize(self.table.country)[0]
        for style in ("3.6061{}E+11", "3,6061{}E+11", "1.23456{}e+18", "12345678901234{}0000"):
            line = self.saved(country=[style.format(code) for code in codes])
            self.fails(line, "line 2.*lost its last digits")
            self.is_clean(line + " --labels exact")
        self.is_clean(self.saved(country=np.array(["1e-05", "1e+05", "2E3"])[codes]))

    def test_classes_keep_their_digits(self):
        up, flags = self.table.y > 0, "--y y --group country --test is_test --metric accuracy"
        for classes in (["1", "2"], [str(2**60), str(2**60 + 1)]):
            line = self.saved(flags=flags, y=["", *np.where(up, *classes)[1:]])
            self.assertEqual(self.numbers(line)["settings"]["classes"], classes)
        line = self.saved(flags=flags, y=np.where(up, "1.1", "1.10"))
        self.fails(line, "holds both '1.10?' and '1.10?'")
        R = self.numbers(line + " --labels exact")
        self.assertEqual(R["settings"]["classes"], ["1.1", "1.10"])

    def test_evidence_comes_from_the_whole_column(self):
        for separator, late, expected in (
            (";", ["18.680"], "could hold decimals or thousands"),
            ("\t", ["18.680"], "could hold decimals or thousands"),
            (";", ["18.680", "1.234,5"], [18680, 1234.5]),
            (";", ["18,680", "0,5"], [18.68, 0.5]),
            (";", ["18.680", "2.5"], [18.68, 2.5]),
            (";", ["2.5", "2,5"], "is not a number"),
        ):
            rows = [f"a{separator}{cell}" for cell in ["57"] * 1200 + late]
            for step in (1, -1):
                table = table_of("\n".join([f"g{separator}y", *rows[::step]]), "g", "y")
                if isinstance(expected, str):
                    self.assertRaisesRegex(tn.InputError, expected, table.values, "y")
                else:
                    self.assertEqual(table.values("y").tolist()[::step][1200:], expected)

    def test_a_column_is_typed_as_a_whole(self):
        table = table_of("g,y\n" + ",01\n" * 300_000 + "a,NA\nb,x\nb,x\n" * 200_000, "g", "y")
        self.assertEqual(set(table.values("y")), {"01", "NA", "x"})

    def test_digits_after_many_zeros(self):
        for minus in "-\u2212":
            table = table_of(f"g,y\na,{minus}0.0000000000000000123\n", "g", "y")
            np.testing.assert_allclose(table.values("y"), [-1.23e-17])

    def test_valid_utf8_is_read_as_such(self):
        for label in ("é", "한국", "Ã©", "\u2212", "ÿ"):
            table = table_of(f"g,y\n{label},1\n", "g", "y")
            self.assertEqual(table.text("g").tolist(), [label])

    def test_json_by_columns_meets_its_features_in_order(self):
        call = sample(axes=1)
        table = pd.DataFrame({"y": call["y"][:, 0], "g": call["g"], "test": 1 - call["train"]})
        np.save("x.npy", call["X"])
        line = "t.json --y y --group g --test test --n-boot 0"
        Path("t.json").write_text(json.dumps(json.loads(table.to_json()), sort_keys=True))
        self.near(self.numbers(f"{line} --features x.npy"), 1e-7, CPG=tn.report(**call)["CPG"])
        table.sample(frac=1, random_state=0).to_json("t.json")
        self.near(self.numbers(line), 1e-7, B=tn.report(**call)["B"])
        self.fails(f"{line} --features x.npy", "row numbers in t.json are shuffled")

    def test_quarters(self):
        quarters = pd.period_range("2000Q1", periods=24, freq="Q")
        B = tn.report(quarters.to_timestamp(), self.table.country, self.table.is_test == 0)["B"]
        for style in ("%YQ%q", "%Y-q%q", "Q%q %Y"):
            line = self.saved(flags=FLAGS.split(" --pred")[0], y=quarters.strftime(style))
            self.near(self.numbers(line), B=B)

    def test_an_archive_of_several_files_is_refused(self):
        with zipfile.ZipFile("t.zip", "w") as archive:
            for name in ("a.csv", "b.csv"):
                archive.writestr(name, self.table.to_csv())
        self.fails(f"t.zip {FLAGS}", "must hold one file, and holds 'a.csv', 'b.csv'")

    def test_files_that_are_no_table(self):
        for content, cause in (
            (b"", "empty"),
            (b"country,y,is_test,pred\n", "no rows"),
            (bytes(range(256)), "not text"),
        ):
            Path("t.csv").write_bytes(content)
            self.fails(f"t.csv {FLAGS}", cause)
        self.fails(f"absent.csv {FLAGS}", "no such file")


class KnownFiles(Case):
    """The files in checks/inputs, each with one fault of a common kind."""

    def line(self, name):
        return f"'{HERE / 'checks' / 'samples' / name}' {FLAGS}"

    def is_clean(self, name, flags="", **dropped):
        R = self.numbers(f"{self.line(name)} {flags}")
        self.near(R, 1e-4, n_test=9, n_groups_test=3, B=0.9912, H=0.9995, CPG=0.9385)
        self.assertEqual(R["dropped_rows"], {f"no {k}": count for k, count in dropped.items()})

    def test_text_files_that_read_as_they_are(self):
        for name in (
            "clean.csv",
            "excel_german.csv",
            "title_and_blank_rows.csv",
            "split_in_words.tsv",
            "flag_as_text.csv",
            "utf8_minus.csv",
            "repeated_header.csv",
        ):
            with self.subTest(name):
                self.is_clean(name)

    def test_merged_cells(self):
        optional("openpyxl")
        self.is_clean("merged_cells.xlsx")

    def test_long_ids(self):
        optional("pyarrow")
        self.is_clean("long_ids.parquet", group=1)

    def test_a_three_way_split(self):
        self.fails(self.line("three_way_split.csv"), "'validation' is not a yes or a no")
        self.is_clean("three_way_split.csv", "--test-value test")

    def test_a_label_in_two_cases(self):
        self.fails(self.line("label_in_two_cases.csv"), "both 'FR' and 'fr'")
        self.is_clean("label_in_two_cases.csv", "--labels merge")

    def test_a_typo(self):
        self.fails(self.line("typo_in_number.csv"), "'y', line 11: '3l.4' is not a number")

    def test_statas_missing_values(self):
        self.fails(self.line("stata_missing.csv"), r"'\.a' is a missing value in Stata.*--na \.a")
        self.is_clean("stata_missing.csv", "--na .a", group=2)

    def test_a_short_row(self):
        self.fails(self.line("spaces_short_row.txt"), "line 26 has 4 fields where 5")

    def test_the_probability_of_the_first_class(self):
        path = HERE / "checks" / "samples" / "first_class_probability.csv"
        flags = "--y y --group site --test is_test --pred p_active --metric auroc --n-boot 0"
        self.near(self.numbers(f"'{path}' {flags}"), 1e-3, H=0.837)
