import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../../../test/support/environment.ts";
import { readS3Account } from "./account.ts";
import { BucketSigner } from "./signer.ts";

const credentials = { accessKeyId: "id", secretAccessKey: "secret" };

// Nothing here is sent.
test.for([
  [undefined, { Bucket: "logs" }, "https://logs.s3.us-east-1.amazonaws.com/a%20b/c", true],
  [
    undefined,
    { Bucket: "a.b", Region: "eu-north-1" },
    "https://s3.eu-north-1.amazonaws.com/a.b/a%20b/c",
    true,
  ],
  [
    undefined,
    { Bucket: "logs", Endpoint: "https://s3.eu-west-1.amazonaws.com" },
    "https://logs.s3.eu-west-1.amazonaws.com/a%20b/c",
    true,
  ],
  [
    undefined,
    { Bucket: "logs", Endpoint: "https://s3.amazonaws.com.example" },
    "https://s3.amazonaws.com.example/logs/a%20b/c",
    false,
  ],
  ["https://own.example", { Bucket: "logs" }, "https://own.example/logs/a%20b/c", true],
  [
    "https://own.example",
    { Bucket: "logs", Endpoint: "http://own.example" },
    "http://own.example/logs/a%20b/c",
    false,
  ],
  [
    "https://own.example",
    { Bucket: "logs", Endpoint: "https://s3.amazonaws.com" },
    "https://logs.s3.us-east-1.amazonaws.com/a%20b/c",
    false,
  ],
])(
  "an account at %s addresses %j as %s, signed: %s",
  async ([endpoint, location, href, isSigned]) => {
    const { url, headers } = await new BucketSigner({ endpoint, credentials }, location).sign({
      method: "GET",
      key: "a b/c",
    });
    expect([url.href, "authorization" in headers]).toEqual([href, isSigned]);
  },
);

test.for([
  ["https://s3-eu-west-1.amazonaws.com", "eu-west-1", "logs.s3.eu-west-1.amazonaws.com"],
  ["https://s3-external-1.amazonaws.com", "us-east-1", "logs.s3.us-east-1.amazonaws.com"],
  ["https://s3.dualstack.eu-north-1.amazonaws.com", "eu-north-1"],
  ["https://s3-fips.us-gov-west-1.amazonaws.com", "us-gov-west-1"],
  ["https://s3.cn-north-1.amazonaws.com.cn", "cn-north-1"],
  ["https://s3.eusc-de-east-1.amazonaws.eu", "eusc-de-east-1"],
])("%s is signed for %s", ([Endpoint, region, host = new URL(Endpoint).host]) => {
  const signer = new BucketSigner({}, { Bucket: "logs", Endpoint });
  expect([signer.region, signer.urlOf({ key: "" }).host]).toEqual([region, host]);
});

test.for([
  ["cn-north-1", "amazonaws.com.cn"],
  ["eusc-de-east-1", "amazonaws.eu"],
  ["us-gov-west-1", "amazonaws.com"],
])("the region %s is at %s", ([Region, domain]) => {
  const { host } = new BucketSigner({}, { Bucket: "logs", Region }).urlOf({ key: "" });
  expect(host).toBe(`logs.s3.${Region}.${domain}`);
});

test("a region can't lead to another of Amazon's services", () => {
  expect(() => new BucketSigner({}, { Bucket: "logs", Region: "elb" }).urlOf({ key: "" })).toThrow(
    "not one of Amazon's regions",
  );
});

test("credentials come from the variables, or else from a profile as Notepad saves it", async () => {
  const AWS_SHARED_CREDENTIALS_FILE = join(scratch(), "credentials");
  const lines = [
    "\ufeff[default]",
    'aws_access_key_id="id"',
    "# aws_access_key_id=old",
    "aws_secret_access_key = secret ",
    "[ edge ]",
    "AWS_ACCESS_KEY_ID = other",
    "aws_secret_access_key = s",
  ];
  writeFileSync(AWS_SHARED_CREDENTIALS_FILE, lines.join("\r\n"));
  const read = async (more) =>
    (await readS3Account({ AWS_SHARED_CREDENTIALS_FILE, ...more })).credentials;
  expect(await read()).toEqual(credentials);
  expect((await read({ AWS_PROFILE: "edge" })).accessKeyId).toBe("other");
  expect((await read({ AWS_ACCESS_KEY_ID: "set", AWS_SECRET_ACCESS_KEY: "s" })).accessKeyId).toBe(
    "set",
  );
  expect(await read({ AWS_PROFILE: "absent" })).toBeUndefined();
});
