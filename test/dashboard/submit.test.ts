import { describe, expect, test } from "vitest";
import { button, card, hasChromium, textOf, useBrowser } from "../support/browser.ts";
import { clusterOf } from "../support/cluster.ts";
import { HELLO, SHELL, wasmJob } from "../support/guests.ts";

async function drop(page, name, bytes) {
  const dataTransfer = await page.evaluateHandle(
    ([name, bytes]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([new Uint8Array(bytes)], name));
      return transfer;
    },
    [name, [...bytes]],
  );
  await textOf(page.locator(".notice")).not.toBe("");
  await page.locator("h1").dispatchEvent("drop", { dataTransfer });
}

describe.runIf(hasChromium())("submitting in a browser", () => {
  const open = useBrowser();

  test("a dropped module gets a job and a dry run, and runs only when submitted", async () => {
    const cluster = await clusterOf({ pi: {} });
    const page = await open(cluster, "/submit");
    await drop(page, "my hello.wasm", Buffer.from("<html>Not found</html>"));
    await textOf(page.getByRole("alert")).toContain("is not a WebAssembly module");
    await drop(page, "my hello.wasm", HELLO);
    await textOf(card(page, "Dry run")).toContain("1 Runs pi");
    expect((await cluster.api.get("jobs")).Items).toEqual([]);
    await cluster.api.ok("PUT", "nodes/pi/cordon");
    await button(page, "Ask the fleet").click();
    await textOf(card(page, "Dry run")).toContain("No node");
    await cluster.api.ok("PUT", "nodes/pi/uncordon");

    // The file stays with the draft over a look at another page, and both go once submitted.
    await page.getByRole("link", { name: "Jobs" }).click();
    await page.goBack();
    await button(page, "Submit").click();
    await textOf(page.locator("h1")).toBe("my hello");
    await textOf(page.locator(".log")).toContain("Hello");
    await page.goBack();
    expect(await page.getByRole("textbox").inputValue()).toContain("search-logs");
  });

  test("a script runs from a dropped file or from the editor, and its mistakes show", async () => {
    const page = await open(await clusterOf({ pi: {} }), "/submit");
    const editor = page.getByRole("textbox");
    const submits = async (printed) => {
      await button(page, "Submit").click();
      await textOf(page.locator(".log")).toContain(printed);
    };
    await drop(page, "sum.ts", Buffer.from("const n: number = 40 + 2; console.log('is', n)"));
    await submits("is 42");
    await button(page, "Edit").click();
    await expect.poll(() => editor.inputValue()).toContain("sum.ts");
    await drop(page, "sum.ts", Buffer.from("console.log('is', 43)"));
    await submits("is 43");

    await page.goto(new URL("/submit", page.url()).href);
    const job = (code) =>
      `Type: batch\nTasks:\n  - Name: main\n    Engine: { Type: javascript, Params: { Code: "${code}" } }`;
    await editor.fill(job("console.log(1 +)"));
    await textOf(page.getByRole("alert")).toContain('script:1:16: Unexpected ")"');
    await editor.fill(job("console.log('typed', 1 + 2)"));
    await submits("typed 3");
  });

  test("a mistake is shown with its line while typing, and the draft outlasts a reload", async () => {
    const page = await open(await clusterOf({}), "/submit");
    const editor = page.getByRole("textbox");
    const mistaken = (await editor.inputValue()).replace("SourcePath", "SorcePath");
    await editor.fill(mistaken);
    await textOf(page.getByRole("alert")).toContain("SorcePath");
    const line = mistaken.split("\n").findIndex((each) => each.includes("SorcePath"));
    expect(await page.locator("mark").getAttribute("style")).toBe(`--line: ${line};`);
    expect(await button(page, "Ask the fleet").isDisabled()).toBe(true);
    await page.reload();
    expect(await editor.inputValue()).toBe(mistaken);
  });

  test("a job file as PowerShell saves it reads like a clean one", async () => {
    const page = await open(await clusterOf({}), "/submit");
    const editor = page.getByRole("textbox");
    const clean = (await editor.inputValue()).replace("search-logs", "søk");
    await drop(page, "job.yaml", Buffer.from(`\ufeff${clean.replaceAll("\n", "\r\n")}`, "utf16le"));
    await expect.poll(() => editor.inputValue()).toBe(clean);
  });

  test("a job file in another encoding is named, and stays out of the editor", async () => {
    const page = await open(await clusterOf({}), "/submit");
    const editor = page.getByRole("textbox");
    const before = await editor.inputValue();
    await drop(page, "job.yaml", Buffer.from(before.replace("search-logs", "søk"), "latin1"));
    await textOf(page.locator("main")).toContain("job.yaml is not UTF-8 text");
    expect(await editor.inputValue()).toBe(before);
  });

  test("a job is edited from its page into a new version, with the module that it had", async () => {
    const cluster = await clusterOf({ pi: {} });
    await cluster.api.run(wasmJob(SHELL, ["echo first"], { Name: "say" }));
    const page = await open(cluster, "/jobs/say");
    await button(page, "Edit").click();
    const editor = page.getByRole("textbox");
    await editor.fill((await editor.inputValue()).replace("echo first", "echo second"));
    await textOf(page.locator(".notice")).toContain("It replaces version 1 of say");
    await button(page, "Submit").click();
    await textOf(page.locator(".heading p")).toContain("version 2");
    await textOf(page.locator(".log")).toBe("second ");
  });

  test("a job in JSON goes to the editor whatever its name, and YAML that it names stays an input", async () => {
    const page = await open(await clusterOf({}), "/submit");
    const editor = page.getByRole("textbox");
    const Source = { Type: "inline", Params: { File: "rules.yaml" } };
    const job = JSON.stringify(
      wasmJob(Buffer.alloc(0), [], {
        params: { EntryModule: "builtin:grep" },
        task: { InputSources: [{ Source, Target: "/in" }] },
      }),
    );
    await drop(page, "nightly.json", Buffer.from(job));
    await expect.poll(() => editor.inputValue()).toBe(job);
    await drop(page, "rules.yaml", Buffer.from("limit: 3\n"));
    await button(page, "Remove rules.yaml").waitFor();
    await textOf(page.locator(".notice")).toMatch(/^The job is valid/);
    expect(await editor.inputValue()).toBe(job);
  });
});
