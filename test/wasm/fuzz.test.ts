import { expect, test } from "vitest";
import { fromRoot, runtimes } from "../support/environment.ts";
import { dunlin } from "../support/processes.ts";

test.for(runtimes().filter(({ executable }) => executable))(
  "on $name, each mutation of a guest is refused with a reason, or is confined",
  async (runtime) => {
    const script = fromRoot("test/wasm/fuzz/main.mjs");
    const seed = process.env.PROPERTY_SEED || "1";
    const { code, stdout, stderr } = await dunlin([seed, "600"], { runtime, script }).done;
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    // A fuzzer whose inputs all end the same way tests little.
    expect(Object.keys(JSON.parse(stdout).outcomes)).toEqual(
      expect.arrayContaining(["Confined", "InvalidModule", "UnsupportedFeature"]),
    );
  },
);
