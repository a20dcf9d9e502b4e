import fs from "node:fs";
import { parse as parseCsv } from "csv-parse";
import { parse, stringify } from "yaml";
import { collect } from "./lib/show.mjs";

const settings = parse("site: &s oslo\nagain: *s\nlimits: [1, 2.5, ~]\nnote: |\n  two\n  lines\n");
console.log(settings, stringify(settings));

fs.writeFileSync("work/rows.csv", '\ufeffname,value\r\n"a,""é""",1\r\nb,2.5\r\n');
const parser = parseCsv({ columns: true, bom: true, cast: true });
console.log(await collect(fs.createReadStream("work/rows.csv", { highWaterMark: 5 }).pipe(parser)));
