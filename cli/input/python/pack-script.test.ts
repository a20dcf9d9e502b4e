import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { unpackArchive } from "../../../core/platform/unpack-archive.ts";
import { filesIn } from "../../../test/support/api.ts";
import { scratch } from "../../../test/support/environment.ts";
import { dependenciesOf } from "./dependencies.ts";
import { importsOf } from "./imports.ts";
import { packScript } from "./pack-script.ts";

test.for([
  ["import a, b.c as d", "a b.c"],
  ["from a import (b,  # import no\n  c as d,\n)", "a a.b a.c"],
  ["from a \\\r\n  import *", "a"],
  ["if x: import a; import b", "a b"],
  ["from . import a\nfrom ..b import c\nfrom ... import out", "p.q p.q.a p.b p.b.c"],
  ["'''\nimport no\n'''\n# import no\nx = 'import no'\nimportant = 1", ""],
  ["importlib.import_module('a.b')", "a.b"],
  ["\uFEFFimport café", "café"],
])("the imports of %j", ([source, expected]) => {
  const names = importsOf(source, ["p", "q"]).map((parts) => parts.join("."));
  expect(names.join(" ")).toBe(expected);
});

function pack(files) {
  const directory = scratch();
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), text);
  }
  const path = join(directory, "main.py");
  return packScript(path, readFileSync(path));
}

test("a script that imports nothing of its own is sent as it is", async () => {
  const packed = await pack({ "main.py": "import json", "other.py": "", "json/data.txt": "" });
  expect(String(packed)).toBe("import json");
});

test("only what a script may import is sent, and the same files give the same bytes", async () => {
  const sent = {
    "main.py": "import helper, package, loose.one, installed",
    "helper.py": "import main, indirect",
    "indirect.py": "",
    "package/__init__.py": "",
    "package/plugins/__init__.py": "",
    "package/plugins/unnamed.py": "",
    "loose/one.py": "from . import two",
    "loose/two.py": "",
    "installed/__init__.py": "",
    "installed/table.json": "{}",
    "installed-1.dist-info/RECORD":
      "installed/__init__.py,,\ninstalled/table.json,,\ninstalled-1.dist-info/RECORD,,\n../outside,,\n",
  };
  const left = { ".env": "", "settings.py": "", "package/key.pem": "", "loose/three.py": "" };
  const files = { ...sent, ...left, "package/fast.abi3.so": "machine code" };
  const packed = await pack(files);
  expect(await pack(files)).toEqual(packed);
  const directory = scratch();
  await unpackArchive(Readable.from([packed]), directory);
  expect(filesIn(directory)).toEqual({ ...sent, "package/fast.abi3.so": "" });
});

test("a link to a script is sent with the modules beside its target", async () => {
  const [source, bin, unpacked] = [scratch(), scratch(), scratch()];
  writeFileSync(join(source, "main.py"), "import helper");
  writeFileSync(join(source, "helper.py"), "right");
  writeFileSync(join(bin, "helper.py"), "wrong");
  const link = join(bin, "tool.py");
  symlinkSync(join(source, "main.py"), link);
  await unpackArchive(Readable.from([await packScript(link, readFileSync(link))]), unpacked);
  expect(filesIn(unpacked)).toEqual({ "tool.py": "import helper", "helper.py": "right" });
});

test("a byte-order mark does not hide the inline metadata", async () => {
  const script = '\uFEFF# /// script\r\n# dependencies = "a"\r\n# ///\r\n';
  await expect(pack({ "main.py": script })).rejects.toThrow("not a list of strings");
});

test("dependencies come from the script's inline metadata", () => {
  const read = (lines) => dependenciesOf(`#!/bin/python\n# /// script\n${lines}\n# ///\n`, "a.py");
  expect(read(`# dependencies = [\n#   "a[x]>=1",  # "no"\n#   'b',\n# ]`)).toEqual([
    "a[x]>=1",
    "b",
  ]);
  expect(read('# requires-python = ">=3"')).toEqual([]);
  expect(dependenciesOf('# dependencies = ["a"]', "a.py")).toEqual([]);
  expect(() => read('# dependencies = "a"')).toThrow("not a list of strings");
  for (const stray of ["--index-url=x", "./local", "a @ https://example.com/a.tar.gz"])
    expect(() => read(`# dependencies = ["${stray}"]`)).toThrow("is not a package's name");
});
