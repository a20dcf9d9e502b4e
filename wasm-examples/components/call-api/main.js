// A wasi:cli command. Prints what each URL among its arguments answers.
import { getArguments } from "wasi:cli/environment@0.2.12";
import { exit } from "wasi:cli/exit@0.2.12";

export const run = {
  async run() {
    for (const url of getArguments().slice(1)) {
      try {
        const response = await fetch(url);
        console.log(response.status, await response.text());
      } catch (error) {
        console.error(`${url}: ${error.message}`);
        exit({ tag: "err" });
      }
    }
  },
};
