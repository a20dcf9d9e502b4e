import { configDefaults, defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["{core,orchestrator,agent,cli,test}/**/*.test.ts"],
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
