import { cp, mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { causeOf, DunlinError } from "../../core/base/errors.ts";
import { PACKAGE_ROOT } from "../../core/platform/package.ts";
import { printStderr } from "../terminal/print.ts";
import { UserPython } from "./pip.ts";

const SOURCE = join(PACKAGE_ROOT, "interpreters", "python");
const BUILDER = "componentize-py==0.25.1";
const RUN_BUILDER =
  "import sys; sys.path.insert(0, 'site-packages'); import componentize_py; componentize_py.script()";
/** The version of CPython that the builder holds. */
export const PYTHON_VERSION = "3.14";

const HINT =
  "On a machine that has Python and can reach PyPI, run `dunlin interpreter build python FILE`. Then run `dunlin interpreter add python --from FILE`.";

/** Builds CPython and `interpreters/python` into one component, in a temporary directory. */
export async function buildInterpreter(): Promise<Uint8Array> {
  const building = { task: "build the interpreter", hint: HINT };
  const python = await UserPython.find(building);
  const cwd = await mkdtemp(join(tmpdir(), "dunlin-python-"));
  try {
    // The builder writes beside the source. An agent's bundle has no source.
    await cp(SOURCE, join(cwd, "source"), { recursive: true }).catch((error: unknown) => {
      throw new DunlinError("NotFound", `Can't read ${SOURCE}: ${causeOf(error)}`, HINT);
    });
    printStderr(`Downloading ${BUILDER.replace("==", " ")} with pip…`);
    const installing = { task: `install ${BUILDER}`, hint: HINT };
    await python.install(join(cwd, "site-packages"), ["--no-deps", BUILDER], installing);
    printStderr(`Building CPython ${PYTHON_VERSION} for Wasm, with its standard library…`);
    const world = ["--quiet", "-d", join("source", "wit"), "-w", "interpreter"];
    const app = ["componentize", "_dunlin", "-p", "source", "-o", "python.wasm"];
    // Without VIRTUAL_ENV, the builder would let the user's own packages into the interpreter.
    const env = { VIRTUAL_ENV: cwd };
    await python.run(["-I", "-c", RUN_BUILDER, ...world, ...app], building, { cwd, env });
    return await readFile(join(cwd, "python.wasm"));
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
}
