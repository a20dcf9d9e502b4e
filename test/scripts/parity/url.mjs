import { fileURLToPath, pathToFileURL } from "node:url";
import { showAll } from "./lib/show.mjs";

const url = new URL(
  "../b c/é?x=1&y=a+b&x=%F0%9F%98%80#top",
  "HTTPS://me:pw@Bücher.example:443/a/z/",
);
console.log(url, JSON.stringify({ url }), new URLSearchParams());
url.searchParams.append("q", "a&b é");
url.searchParams.set("x", "2");
url.searchParams.delete("y");
url.searchParams.sort();
url.port = "8080";
url.hash = "";
console.log(url.href, url.origin, [...url.searchParams], url.searchParams.size);
url.search = "?only";
await showAll(
  () => [url.searchParams.get("only"), url.searchParams.get("x"), url.searchParams.has("only")],
  () => [`${new URLSearchParams({ a: "1 2", b: "~*" })}`, new URLSearchParams([["a", "1"]])],
  () => Object.fromEntries(new URLSearchParams("?a=%zz&b&&c==")),
  () => [URL.canParse("/a"), URL.canParse("/a", "http://[::1]"), new URL("mqtt://pi:1883/t").host],
  () => [fileURLToPath("file:///a%20b"), pathToFileURL("/a b#%?/").href],
  () => new URL("no scheme"),
  () => new URLSearchParams([["a"]]),
  () => fileURLToPath("http://a/b"),
  () => fileURLToPath("file:///a%2Fb"),
);
