import { expect, test } from "vitest";
import { encodeForm } from "./form.ts";

test("the runtime's own parser reads back any name and any bytes", async () => {
  const bytes = Uint8Array.from({ length: 512 }, (_, index) => index);
  const names = ["a/b c.wasm", 'quote".js', "two\r\nlines", "blåbær.csv", "back\\slash", "100%"];
  const { headers, body } = encodeForm([
    ...names.map((field) => ({ field, fileName: "upload", content: bytes })),
    { field: "empty", fileName: "upload", content: new Uint8Array() },
    { field: "text", content: "--\r\nsøme" },
  ]);
  const form = await new Response(body, { headers }).formData();
  expect([...form.keys()]).toEqual([...names, "empty", "text"]);
  for (const name of names)
    expect(new Uint8Array(await form.get(name).arrayBuffer())).toEqual(bytes);
  expect([form.get("empty").size, form.get("text")]).toEqual([0, "--\r\nsøme"]);
});
