import { expect, test } from "vitest";
import { AddressPolicy } from "./address-policy.ts";

// The policy only compares text, so nothing here is dialled.
function allows(policy, ...addresses) {
  try {
    policy.vet("host", addresses);
    return true;
  } catch (error) {
    expect(error.failure.code).toBe("AddressRefused");
    return false;
  }
}

const policyOf = (allowed, lan = []) => new AddressPolicy(allowed, () => lan);

test.for(
  `0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.1.1 172.31.255.255 192.168.0.1 224.0.0.1 255.255.255.255
  :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 0:0:0:0:0:FFFF:a00:1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1
  fd00::1 fe80::1%eth0 fec0::1 ff02::1`.split(/\s+/),
)("%s is refused", (address) => {
  expect(allows(policyOf([]), address)).toBe(false);
});

test.for([
  "9.255.255.255",
  "172.32.0.0",
  "100.128.0.0",
  "::ffff:11.0.0.1",
  "64:ff9b::b00:1",
  "2a00::1",
])("%s is public", (address) => {
  expect(allows(policyOf([]), address)).toBe(true);
});

test("one bad address among a name's good ones refuses it", () => {
  expect(allows(policyOf([]), "11.0.0.1", "10.0.0.1")).toBe(false);
});

test("the node's own network is refused even if its addresses are public", () => {
  const policy = policyOf([], ["2a00:1:2:3::7/64", "11.0.0.7/24"]);
  expect(
    ["2a00:1:2:3::8", "11.0.0.8", "2a00:1:2:4::8"].map((each) => allows(policy, each)),
  ).toEqual([false, false, true]);
});

test("the allowed ranges admit only their own addresses", () => {
  const policy = policyOf(["10.1.0.0/16", " 192.168.1.20", "::/0"]);
  const addresses = [
    "10.1.9.9",
    "::ffff:10.1.9.9",
    "192.168.1.20",
    "fd00::1",
    "10.2.0.0",
    "192.168.1.21",
    "::ffff:127.0.0.1",
  ];
  expect(addresses.map((each) => allows(policy, each))).toEqual([
    true,
    true,
    true,
    true,
    false,
    false,
    false,
  ]);
});

test.for(["nas.local", "10.0.0.0/33", "10.0.0/8", "10.0.0.0/", "::1/129", ""])(
  "%j is not a range",
  (range) => {
    expect(() => policyOf([range])).toThrow("is not an address or a range");
  },
);
