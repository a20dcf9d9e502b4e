import { expect, test } from "vitest";
import { FileTemplate } from "./file-template.ts";

const labels = { site: "Tromsø", "example.com/rack": "7", gpu: "false" };
const env = { KEY: `<a&b> "{{ node.name }}" $& \\1`, LARGE: "x".repeat(65_536) };
const parsed = (text) => new FileTemplate(Buffer.from(text), "/a.conf", env);
const rendered = (text) => parsed(text).render("pi", labels).toString();

test.for([
  ["{{node.name}} in {{ labels.site }}, {{{ labels.example.com/rack }}}", "pi in Tromsø, 7"],
  ["{{ env.KEY }}", `<a&b> "{{ node.name }}" $& \\1`],
  ["{{#labels.site}}at {{labels.site}}{{/labels.site}}", "at Tromsø"],
  ["{{#labels.gpu}}gpu{{/labels.gpu}}{{^labels.none}}default{{/labels.none}}", "default"],
  ["{{=<% %>=}}{{ .Own }} <% node.name %>", "{{ .Own }} pi"],
  ["\ufeffà\r\n{{node.name}}\r\n", "\ufeffà\r\npi\r\n"],
  ["{{#labels.constructor}}reached{{/labels.constructor}}", ""],
  ["{{#env.NONE}}{{env.NONE}}{{/env.NONE}}{{! a comment }}", ""],
])("%j gives %j", ([template, expected]) => {
  expect(rendered(template)).toBe(expected);
});

test("bytes that are not UTF-8 stay as they are", () => {
  const template = Buffer.from("# Grüße\n{{node.name}}", "latin1");
  expect(parsed(template).render("pi", {}).toString("latin1")).toBe("# Grüße\npi");
});

test.for(
  [
    ["a\n{{ node.nmae }}", 'names "node.nmae" on line 2'],
    ["{{ constructor.name }}", 'names "constructor.name"'],
    ["{{ env.NONE }}", 'names "env.NONE"'],
    ["{{#label.gpu}}gpu{{/label.gpu}}", 'names "label.gpu"'],
    ["{{#labels.gpu}}{{ nmae }}{{/labels.gpu}}", 'names "nmae"'],
    ["{{^labels.gpu}}{{{ name }}}{{/labels.gpu}}", 'names "name"'],
    ["a\nb\n{{ node.name", "Unclosed tag on line 3"],
    ["{{> other }}", "can't include another"],
    [Buffer.from("{{node.name}}", "utf16le"), "UTF-16"],
    ["{{#node.name}}".repeat(9000) + "{{/node.name}}".repeat(9000), "nests more than 100"],
    [`{{a${" ".repeat(260_000)}`, /to parse|Unclosed tag/],
  ].map(([template, message]) => ({ template, message })),
)("a template is refused without a node: $message", ({ template, message }) => {
  expect(() => parsed(template)).toThrow(message);
});

test("a missing label and too much text are found by rendering", () => {
  const template = parsed("{{ labels.floor }}");
  expect(() => template.render("pi", labels)).toThrow('needs the label "floor"');
  expect(() => rendered("{{env.LARGE}}".repeat(200))).toThrow("more than 8");
});
