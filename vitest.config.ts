import { configDefaults, defineConfig } from "vitest/config";

/** These need only Node, take under two minutes on two cores, and follow a job from `curl` to its result. */
const QUICK_TIER = [
  "{core,orchestrator,agent,cli}/**/*.test.ts",
  "test/*.test.ts",
  "test/{properties,stored}/*.test.ts",
  "test/simulation/!(chaos|sabotage|sharing).test.ts",
  "test/wasm/{confinement,http,limits,modules,ready-made}.test.ts",
  "test/cluster/{fleet,jobs,membership,openapi,queues,secrets,transfers,watching}.test.ts",
  "test/docs/pages.test.ts",
  "test/scripts/submitting.test.ts",
  "test/processes/end-to-end.test.ts",
];
const EVERY_TEST = ["{core,orchestrator,agent,cli,test}/**/*.test.ts"];

// The arguments after `vitest run` that are not flags name the tests to run.
const namesTests = process.argv.slice(3).some((argument) => !argument.startsWith("-"));
const isQuick = !process.env.DUNLIN_TEST_EVERYTHING && !namesTests;
if (isQuick)
  console.error(
    "SKIPPED: the slow tests, and those of Docker, S3, IPFS, PostgreSQL and the dashboard. `npm test -- .` runs them too.",
  );

export default defineConfig({
  test: {
    include: isQuick ? QUICK_TIER : EVERY_TEST,
    // Their environments take gigabytes.
    exclude: [
      ...configDefaults.exclude,
      ...(process.env.TEST_FRAMEWORKS ? [] : ["test/frameworks/**"]),
    ],
    setupFiles: ["test/support/properties.ts", "test/support/between-files.ts"],
    // Loading the product anew for each file would take minutes in all.
    isolate: false,
    // Only a hang should reach these: no test asserts on speed.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 60_000, interval: 20 } },
    // Most tests wait much of the time. `fixedPort` has room for four.
    maxWorkers: 3,
  },
});
