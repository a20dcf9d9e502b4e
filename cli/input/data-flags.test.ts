import { expect, test } from "vitest";
import { inputFor } from "./data-flags.ts";

test.for([
  ["https://a.example:8443/f", { URL: "https://a.example:8443/f" }, "/inputs"],
  [
    "https://a.example/go?to=http://b.example:80/f:/in",
    { URL: "https://a.example/go?to=http://b.example:80/f" },
    "/in",
  ],
  ["s3://bucket/at/12:30.csv:/in:ro", { Bucket: "bucket", Key: "at/12:30.csv" }, "/in"],
])("%s", ([flag, Params, Target]) => {
  expect(inputFor(flag)).toMatchObject({ Source: { Params }, Target });
});

test.for(["https://a.example/f:/in:rw", "s3://bucket/prefix/:in"])("%s is refused", (flag) => {
  expect(() => inputFor(flag)).toThrow("can't be mounted like that");
});
