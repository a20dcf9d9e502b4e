import { expect, test } from "vitest";
import { render } from "./template.ts";

const values = new Map(
  Object.entries({
    "node.name": "pi",
    "labels.site": "Tromsø",
    "labels.example.com/rack": "7",
    "labels.gpu": "false",
    "env.KEY": `<a&b> "{{ node.name }}" $& \\1`,
    "env.LARGE": "x".repeat(65_536),
  }),
);
const rendered = (text) => render(Buffer.from(text), values, "/a.conf").toString();

test.for([
  ["{{node.name}} in {{ labels.site }}, {{{ labels.example.com/rack }}}", "pi in Tromsø, 7"],
  ["{{ env.KEY }}", `<a&b> "{{ node.name }}" $& \\1`],
  ["{{#labels.site}}at {{labels.site}}{{/labels.site}}", "at Tromsø"],
  ["{{#labels.gpu}}gpu{{/labels.gpu}}{{^labels.none}}default{{/labels.none}}", "default"],
  ["{{=<% %>=}}{{ .Own }} <% node.name %>", "{{ .Own }} pi"],
  ["\ufeffà\r\n{{node.name}}\r\n", "\ufeffà\r\npi\r\n"],
  ["{{#constructor}}reached{{/constructor}}", ""],
])("%j gives %j", ([template, expected]) => {
  expect(rendered(template)).toBe(expected);
});

test("bytes that are not UTF-8 stay as they are", () => {
  const template = Buffer.from("# Grüße\n{{node.name}}", "latin1");
  expect(render(template, values, "/a").toString("latin1")).toBe("# Grüße\npi");
});

test.for(
  [
    ["{{ labels.floor }}", 'needs the label "floor"'],
    ["{{ node.nmae }}", 'names "node.nmae"'],
    ["{{ constructor.name }}", 'names "constructor.name"'],
    ["a\nb\n{{ node.name", "Unclosed tag on line 3"],
    ["{{> other }}", "can't include another"],
    [Buffer.from("{{node.name}}", "utf16le"), "UTF-16"],
    ["{{env.LARGE}}".repeat(200), "more than 8"],
    ["{{#node.name}}".repeat(30_000) + "{{/node.name}}".repeat(30_000), "is not valid"],
  ].map(([template, message]) => ({ template, message })),
)("a template is refused: $message", ({ template, message }) => {
  expect(() => rendered(template)).toThrow(message);
});
