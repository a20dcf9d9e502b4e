import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { runtimes, scratch } from "../support/environment.ts";
import { hostPath, inline } from "../support/guests.ts";
import { hasInterpreter } from "../support/python.ts";
import { useSandbox } from "../support/sandbox.ts";
import { webServer } from "../support/servers.ts";

const canRun = hasInterpreter();
/** The interpreter is transpiled once, on the first runtime. */
const cacheDirectory = scratch();
const [node, ...others] = runtimes();
const only = ({ url }) => ({ task: { Network: { Type: "HTTP", Domains: [new URL(url).host] } } });

function usePython(runtime) {
  const sandbox = useSandbox(runtime, { allowedAddresses: ["127.0.0.0/8"] });
  return Object.assign(sandbox, { cacheDirectory }).runPython;
}

describe.skipIf(!canRun)("Python", () => {
  const run = usePython(node);

  test("a run finds nothing of earlier ones, however they ended", async () => {
    const start = `import builtins, os, random, sys
print(hasattr(builtins, "mark"), os.listdir("/tmp"), sys.argv[1], random.random())
builtins.mark = open("/tmp/mark", "w")
`;
    const endings = [
      "",
      "",
      "sys.exit(3)",
      "sys.stdout.flush(); os.abort()",
      "x = bytearray(30_000_000)",
      "1 / 0",
      "",
    ];
    const numbers = new Set();
    for (const [index, ending] of endings.entries()) {
      const { stdout } = await run(start + ending, [`${index}`]);
      expect(stdout).toMatch(`False [] ${index} `);
      numbers.add(stdout.split(" ")[3]);
    }
    expect(numbers.size).toBe(endings.length);
  });

  test("each run has its own arguments, variables, randomness, clock and modules", async () => {
    const code = `
import json, os, random, sys, time, uuid
own = {k: v for k, v in os.environ.items() if not k.startswith(("DUNLIN_", "BACALHAU_"))}
print(json.dumps([__name__, sys.argv, own, hasattr(json, "mark"), random.random(), str(uuid.uuid4()), time.time()]))
json.mark = os.environ["LEFT"] = "over"`;
    const startedAt = Date.now();
    const first = JSON.parse((await run(code, ["", "é x"], { task: { Env: { A: "ü" } } })).stdout);
    const second = JSON.parse((await run(code)).stdout);
    expect(first.slice(0, 4)).toEqual([
      "__main__",
      ["/script/main.py", "", "é x"],
      { A: "ü" },
      false,
    ]);
    expect(second.slice(0, 4)).toEqual(["__main__", ["/script/main.py"], {}, false]);
    for (const index of [4, 5]) expect(second[index]).not.toBe(first[index]);
    expect(first[6] * 1000).toBeGreaterThanOrEqual(startedAt - 1);
  });

  test("it reads its standard input", async () => {
    const code = "import sys\nprint(input(), sys.stdin.readlines())";
    const { stdout } = await run(code, [], { task: { Stdin: { Text: "é\ntwo\nthree" } } });
    expect(stdout).toBe("é ['two\\n', 'three']\n");
  });

  test("a traceback has the script's lines and the library's, and no others", async () => {
    const result = await run("import json\n\ndef load():\n    json.loads('{')\n\nload()\n");
    expect(result.exitCode).toBe(1);
    expect(result.stderr).toMatch(
      /^Traceback \(most recent call last\):\n {2}File "\/script\/main.py", line 6, in <module>\n {4}load\(\)\n/,
    );
    expect(result.stderr).toContain("    return _default_decoder.decode(s)\n");
    expect(result.stderr).toMatch(/\njson.decoder.JSONDecodeError: Expecting .*\n$/);
  });

  test.for([
    ["import sys; sys.exit(3)", 3, ""],
    ["import sys; sys.exit(-1)", 255, ""],
    ["exit()", 0, ""],
    ["raise SystemExit('no')", 1, "no\n"],
    ["import atexit, os; atexit.register(print, 'never'); os._exit(7)", 7, ""],
    [
      "x = (",
      1,
      `  File "/script/main.py", line 1\n    x = (\n        ^\nSyntaxError: '(' was never closed\n`,
    ],
    [
      "import argparse; argparse.ArgumentParser().error('no')",
      2,
      "usage: main.py [-h]\nmain.py: error: no\n",
    ],
    ["import sys; sys.excepthook = lambda *_: sys.exit(9)\n1 / 0", 9, ""],
  ])("%s exits as Python does", async ([code, exitCode, stderr]) => {
    expect(await run(code)).toMatchObject({ exitCode, stderr, stdout: "" });
  });

  test("at exit it runs exit functions and destructors, and flushes what was left open", async () => {
    const directory = scratch();
    const code = `
import atexit, gzip, json
class Last:
    def __del__(self): print(json.dumps("last"), end="")
last = Last()
atexit.register(print, "first")
json.kept = open("/out/kept", "w")
json.kept.write("kept")`;
    const task = { InputSources: [hostPath(directory, "/out", true)] };
    expect(await run(code, [], { task })).toMatchObject({ stdout: 'first\n"last"', stderr: "" });
    expect(readFileSync(join(directory, "kept"), "utf8")).toBe("kept");
  });

  test("at exit it completes the archives that a class or another module holds open", async () => {
    const directory = scratch();
    const code = `
import gzip, json, zipfile
class Log: file = gzip.open("/out/a.gz", "wt")
Log.file.write("kept")
json.kept = zipfile.ZipFile("/out/a.zip", "w")
json.kept.writestr("a", "kept")`;
    const task = { InputSources: [hostPath(directory, "/out", true)] };
    expect(await run(code, [], { task })).toMatchObject({ exitCode: 0, stderr: "" });
    expect(String(gunzipSync(readFileSync(join(directory, "a.gz"))))).toBe("kept");
    const read = "import zipfile; print(zipfile.ZipFile('/out/a.zip').read('a'))";
    expect((await run(read, [], { task })).stdout).toBe("b'kept'\n");
  });

  test.for([
    ["\uFEFFprint('é')\r\n", "utf8", { stdout: "é\n" }],
    ["# coding: latin-1\nprint('é')", "latin1", { stdout: "é\n" }],
    ["\uFEFFprint('é')", "utf16le", { stderr: expect.stringMatching(/a.py is UTF-16.* as UTF-8/) }],
  ])("%j is saved as %s", async ([code, encoding, expected]) => {
    const directory = scratch();
    writeFileSync(join(directory, "a.py"), code, encoding);
    const task = { InputSources: [hostPath(directory, "/in")] };
    expect(await run("", [], { task, params: { File: "/in/a.py" } })).toMatchObject(expected);
  });

  test("the standard library works, with files in /tmp", async () => {
    const code = `
import asyncio, csv, doctest, gzip, pathlib, sqlite3, statistics, tempfile, tomllib, xml.etree.ElementTree as xml
with tempfile.TemporaryDirectory() as directory:
    path = pathlib.Path(directory, "a.csv.gz")
    with gzip.open(path, "wt", encoding="cp1252") as file: file.write("é,1\\né,4\\n")
    with gzip.open(path, "rt", encoding="cp1252") as file: rows = list(csv.reader(file))
    print(rows[0][0], statistics.mean(int(n) for _, n in rows))
    print(sqlite3.connect(f"{directory}/a.db").execute("create table t as select 7 n").execute("select n from t").fetchone())
async def both(): return await asyncio.gather(asyncio.sleep(0.01, 1), asyncio.sleep(0, 2))
print(asyncio.run(both()), tomllib.loads("a = 1"), xml.fromstring("<a>b</a>").text)
print(*("日本".encode(name).decode(name) for name in ["shift_jis", "gbk", "utf-16", "utf-8-sig", "idna"]))`;
    expect(await run(code)).toMatchObject({
      stdout: `é 2.5\n(7,)\n[1, 2] {'a': 1} b\n${"日本 ".repeat(5).trim()}\n`,
      stderr: "",
    });
  });

  test("a script among the inputs imports its neighbours, which hide standard modules", async () => {
    const directory = scratch();
    writeFileSync(
      join(directory, "app.py"),
      "import statistics\nprint(statistics.own)\nimport fast",
    );
    writeFileSync(join(directory, "statistics.py"), "own = 'own'");
    writeFileSync(join(directory, "fast.cpython-314-x86_64-linux-gnu.so"), "");
    const task = { InputSources: [hostPath(directory, "/in")] };
    const { stdout, stderr } = await run("", [], { task, params: { File: "/in/app.py" } });
    expect(stdout).toBe("own\n");
    expect(stderr).toMatch(
      /\n {4}import fast\nImportError: fast is a native extension .*container\n$/,
    );
    expect(await run("", [], { task, params: { File: "/in/none.py" } })).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining("can't open file '/in/none.py'"),
    });
  });

  test("the script makes way for an input at /script, and a missing package gets a hint", async () => {
    const task = { InputSources: [{ Source: inline("mine"), Target: "/script" }] };
    const result = await run("print(open('/script').read(), __file__)\nimport numpy", [], { task });
    expect(result.stdout).toBe("mine /script_/main.py\n");
    expect(result.stderr).toMatch(/No module named 'numpy'\nHint: .*\n# \/\/\/ script\n/);
  });

  test("HTTP passes the domain filter, and leaves a receipt", async () => {
    const other = await webServer((_, response) => response.end());
    const site = await webServer(async (request, response) => {
      const body = await text(request);
      if (request.url === "/away") response.writeHead(302, { Location: other.url }).end();
      else if (request.url === "/big") response.end("x".repeat(300_000));
      else if (request.url === "/cut") response.write("x", () => response.destroy());
      else if (request.url !== "/silent")
        response.writeHead(418, { "X-Tea": "hot" }).end(`${request.method} ${body}`);
    });
    const code = `
import http.client, socket, sys, urllib.request
url = sys.argv[1]
print(len(urllib.request.urlopen(url + "/big").read()))
connection = http.client.HTTPConnection(url.removeprefix("http://"))
for body in (b"plain", iter([b"in ", b"chunks"])):
    connection.request("PUT", "/", body, {"X-A": "1"})
    reply = connection.getresponse()
    print(reply.status, reply.headers["x-tea"], reply.read().decode())
for path, timeout in (("/away", None), ("/cut", None), ("/silent", 0.05)):
    try: urllib.request.urlopen(url + path, timeout=timeout).read()
    except OSError as error: print(type(error).__name__)
try: socket.create_connection(("127.0.0.1", int(sys.argv[2])))
except OSError as error: print(type(error).__name__)`;
    const result = await run(code, [site.url, new URL(other.url).port], only(site));
    expect(result).toMatchObject({
      stdout:
        "300000\n418 hot PUT plain\n418 hot PUT in chunks\nPermissionError\nConnectionResetError\nTimeoutError\nPermissionError\n",
      stderr: "",
    });
    expect(site.seen[1].headers["x-a"]).toBe("1");
    expect(other.seen).toEqual([]);
    expect(result.sealed.outcome.receipt.hosts).toHaveLength(2);

    const offline = await run(code, [site.url]);
    expect(offline.stderr).toMatch(/\nPermissionError: .*Network/);
    expect(offline.stderr).not.toContain("_dunlin");
  });

  test.for([
    ["MemoryLimit", "x = bytearray(40_000_000)", { Resources: { Memory: "32MiB" } }],
    ["DiskLimit", "open('/tmp/x', 'wb').write(bytes(2_000_000))", { Resources: { Disk: "1MiB" } }],
    ["OutputLimit", "while True: print('x' * 100_000)", { Resources: { Disk: "1MiB" } }],
    ["ExecutionTimeout", "while True: pass", { Timeouts: { ExecutionTimeout: 1 } }],
  ])("it stops with %s", async ([code, script, task]) => {
    expect((await run(script, [], { task })).failure).toMatchObject({ code });
  });
});

describe.for(others)("Python on $name", (runtime) => {
  describe.skipIf(!canRun || !runtime.executable)("a script", () => {
    const run = usePython(runtime);

    test("makes a request, writes a file and exits with its code", async () => {
      const site = await webServer((_, response) => response.end("5"));
      const code = `
import sys, tempfile, urllib.request
with tempfile.TemporaryFile() as file:
    file.write(urllib.request.urlopen(sys.argv[1]).read())
    file.seek(0)
    sys.exit(int(file.read()))`;
      expect(await run(code, [site.url], only(site))).toMatchObject({ exitCode: 5, stderr: "" });
    });
  });
});
