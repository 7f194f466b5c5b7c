/* The least that any program can do with a capture. Prints the seconds that its frames took. */
#include <stdio.h>
#include <time.h>

/* Declared here so that libpcap's headers are not needed. */
void* pcap_open_offline(const char* path, char* error);
int pcap_next_ex(void* pcap, void** header, const unsigned char** data);

int main(int argc, char** argv) {
  char error[256];
  const clock_t start = clock();
  void* pcap = argc == 2 ? pcap_open_offline(argv[1], error) : NULL;
  if (!pcap) return 1;
  void* header = NULL;
  const unsigned char* data = NULL;
  while (pcap_next_ex(pcap, &header, &data) == 1) {
  }
  printf("%f\n", (double)(clock() - start) / CLOCKS_PER_SEC);
  return 0;
}
