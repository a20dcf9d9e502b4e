import { expect, test } from "vitest";
import { LOCAL } from "../../access/caller.ts";
import { ResultLinks } from "./result-links.ts";

test("a result's link works for an hour, and only under the secret that signed it", async () => {
  const now = { wallMs: 0, steadyMs: 0 };
  const links = new ResultLinks("secret", () => now);
  const { URL } = (
    await links.resultOf(
      { jobId: "j", id: "e", published: { Type: "local" } },
      "http://localhost:1/x",
      LOCAL,
    )
  ).Params;
  expect(() => new ResultLinks("other", () => now).verify(URL)).toThrow("signature is wrong");
  now.steadyMs = 3_600_000;
  expect(() => links.verify(URL)).not.toThrow();
  now.steadyMs++;
  expect(() => links.verify(URL)).toThrow("has expired");
});
