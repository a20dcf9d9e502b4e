import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { DunlinError, messageOf } from "../../core/base/errors.ts";
import { MiB } from "../../core/base/units.ts";

/** The names of Python's command on Linux, macOS and Windows. */
const COMMANDS = ["python3", "python", "py"];
const IS_SUITABLE = "import pip, sys; sys.exit(sys.version_info < (3, 9))";
const LINES_SHOWN = 6;

export interface Purpose {
  /** What fails if the command does, such as "install requests". */
  task: string;
  hint: string;
}

/** The user's own Python. Nothing is installed into its environment. */
export class UserPython {
  readonly #command: string;

  private constructor(command: string) {
    this.#command = command;
  }

  static async find({ task, hint }: Purpose): Promise<UserPython> {
    for (const command of COMMANDS) {
      const works = await execute(command, ["-c", IS_SUITABLE]).catch(() => undefined);
      if (works) return new UserPython(command);
    }
    const message = `Can't ${task}: this machine has no Python 3.9 or later with pip`;
    throw new DunlinError("NotFound", message, hint);
  }

  /** Installs wheels only, so no package's own code runs on this machine. */
  install(directory: string, args: string[], purpose: Purpose): Promise<void> {
    const flags = ["--quiet", "--disable-pip-version-check", "--no-input", "--no-compile"];
    const place = ["--no-user", "--target", directory, "--only-binary=:all:"];
    const env = { PIP_REQUIRE_VIRTUALENV: "0" };
    return this.run(["-m", "pip", "install", ...flags, ...place, ...args], purpose, { env });
  }

  async run(
    args: string[],
    { task, hint }: Purpose,
    { cwd, env }: { cwd?: string; env?: Record<string, string> },
  ): Promise<void> {
    try {
      await execute(this.#command, args, {
        cwd,
        env: { ...process.env, ...env },
        maxBuffer: 16 * MiB,
      });
    } catch (error) {
      const said = (error as { stderr?: string }).stderr?.trim() || messageOf(error);
      const lines = said.split("\n").slice(-LINES_SHOWN);
      throw new DunlinError("BadRequest", `Can't ${task}: ${lines.join(" ")}`, hint);
    }
  }
}

const execute = promisify(execFile);
