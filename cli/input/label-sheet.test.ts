import { expect, test } from "vitest";
import { readLabelSheet } from "./label-sheet.ts";

const CLEAN = 'node,site,note\npi-1,Tromsø,"a, b"\npi-2,Oslo – €,\n';
const read = (bytes) =>
  readLabelSheet(Buffer.from(bytes)).rows.map(({ node, labels }) => [node, labels]);

test.for([
  ["clean", CLEAN],
  ["with a byte-order mark and CRLF", `\ufeff${CLEAN.replaceAll("\n", "\r\n")}`],
  ["with an old Mac's line ends", CLEAN.replaceAll("\n", "\r")],
  ["with semicolons", "node;site;note\npi-1;Tromsø;a, b\npi-2;Oslo – €;"],
  ["with Excel's sep line", "sep=|\r\nnode|site|note\r\npi-1|Tromsø|a, b\r\npi-2|Oslo – €|"],
  [
    "as Unicode text",
    Buffer.from("\ufeffnode\tsite\tnote\r\npi-1\tTromsø\ta, b\r\npi-2\tOslo – €\t\r\n", "utf16le"),
  ],
  [
    "with empty rows and columns",
    ',,,,\n,Node,site,note,\n,pi-1,Tromsø,"a, b",\n\n,pi-2,Oslo – €,,\n,,,,\n',
  ],
  [
    "with spaces and quotes everywhere",
    '"node" , "site", note\n "pi-1", Tromsø\u00a0, "a, b"\npi-2 ,"Oslo – €"',
  ],
])("a sheet %s reads the same", ([, bytes]) => {
  expect(read(bytes)).toEqual([
    ["pi-1", { site: "Tromsø", note: "a, b" }],
    ["pi-2", { site: "Oslo – €" }],
  ]);
});

test.for([
  ["", "No column is headed node or serial"],
  ["pi-1,oslo\npi-2,rome", "No column is headed node or serial"],
  ["node,site", "no rows"],
  ["node,my site\npi,a", 'Line 1: "my site" can\'t be'],
  ["node,site,site\npi,a,b", "heads two columns"],
  ["node,site\npi,Oslo, Norway", 'Line 2: "Norway" is in a column with no heading'],
  ["node,site\npi,a\n,b", "Line 3: it has no node"],
  ['node,site\npi,"a\npj,b', "Line 2: a quote is not closed"],
  ["node,site\npi,#N/A", "Line 2: site is a formula's error"],
  ["PK\x03\x04…", "a workbook"],
])("the sheet %j is refused", ([text, message]) => {
  expect(() => read(text)).toThrow(message);
});

test.for([
  ["latin1", "Windows-1252 (line 2, column 11)"],
  ["utf16le", "UTF-16 without a byte-order mark"],
])("a sheet in %s is refused with the cause", ([encoding, cause]) => {
  expect(() => read(Buffer.from(CLEAN, encoding))).toThrow(cause);
});
