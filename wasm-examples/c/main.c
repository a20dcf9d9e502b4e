/* Prints the CRC-32 and the size of each file that it is given. */
#include <stdint.h>
#include <stdio.h>

int main(int argc, char **argv) {
  for (int i = 1; i < argc; i++) {
    FILE *file = fopen(argv[i], "rb");
    if (!file) {
      perror(argv[i]);
      return 1;
    }
    uint32_t crc = UINT32_MAX;
    unsigned long long size = 0;
    for (int byte; (byte = getc(file)) != EOF; size++) {
      crc ^= (uint32_t)byte;
      for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320 : 0);
    }
    fclose(file);
    printf("%08x %llu %s\n", ~crc, size, argv[i]);
  }
  return 0;
}
