import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runtimes, scratch } from "../support/environment.ts";
import { ANY_PORTS, serve } from "../support/processes.ts";
import {
  describeTree,
  LATIN_1_NAME,
  MAKE_TREE,
  TREE,
  timesIn,
  treeFrom,
  withUmask,
} from "../support/trees.ts";

for (const runtime of runtimes()) {
  test.skipIf(!runtime.executable || process.platform !== "linux")(
    `on ${runtime.name}, a tree goes through --upload, copy and job get unchanged, and what is missing is named`,
    async () => {
      const dataDir = scratch();
      const { cli } = await serve(["up", "--data-dir", dataDir, ...ANY_PORTS], {
        runtime,
        prefix: withUmask("077"),
      });
      const original = treeFrom(
        `${MAKE_TREE}; mkfifo pipe; ln -s /etc etc; printf 3 > ${LATIN_1_NAME}`,
      );
      const ran = await cli(["run", "copy", "--upload", `${original}:/in`, "-r", "/out"]);
      expect(ran.code).toBe(0);
      expect(ran.stderr).toMatch(/Warning: .*not UTF-8.*"etc".*"pipe"/);

      const saved = scratch();
      const [, id] = /job get (\S+?)`/.exec(ran.stderr);
      await cli(["job", "get", id, "--output-dir", saved], { prefix: withUmask("022") });
      // Deno can't open such a name at all.
      const renamed = runtime.name === "deno" ? {} : { "caf%E9": "644 3" };
      expect(describeTree(join(saved, "out"))).toEqual({ ...TREE, ...renamed });
      expect(timesIn(join(saved, "out"))).toEqual(timesIn(original));
      await expect.poll(() => readdirSync(join(dataDir, "agent/work"))).toEqual([]);
    },
  );
}
