/* A stand-in for libfabric.so.1. It carries everything over the real library's TCP, but under the
 * name of the provider in $OTHER_PROVIDER, and refuses what that provider's manual or source says
 * it refuses. Completions come out in reverse order. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))real_function(#function))

static void* real_function(const char* name) {
  return dlsym(dlopen("libfabric.so.1", RTLD_NOW | RTLD_DEEPBIND), name);
}

static int provider_is(const char* name) {
  return strncmp(getenv("OTHER_PROVIDER"), name, strlen(name)) == 0;
}

static char real_name[64];
static struct fi_ops_fabric real_fabric, own_fabric;
static struct fi_ops_domain real_domain, own_domain;
static struct fi_ops_mr real_mr, own_mr;
static struct fi_ops_cq real_cq, own_cq;

static ssize_t reversed(struct fi_cq_msg_entry* entries, ssize_t count) {
  for (ssize_t i = 0; i < count / 2; ++i) {
    const struct fi_cq_msg_entry first = entries[i];
    entries[i] = entries[count - 1 - i];
    entries[count - 1 - i] = first;
  }
  return count;
}

static ssize_t read_queue(struct fid_cq* queue, void* entries, size_t room) {
  return reversed(entries, real_cq.read(queue, entries, room));
}

static ssize_t wait_for_queue(struct fid_cq* queue, void* entries, size_t room,
                              const void* condition, int milliseconds) {
  if (!provider_is("verbs")) return -FI_ENOSYS;
  return reversed(entries, real_cq.sread(queue, entries, room, condition, milliseconds));
}

static int signal_queue(struct fid_cq* queue) {
  return provider_is("verbs") ? real_cq.signal(queue) : -FI_ENOSYS;
}

static int open_queue(struct fid_domain* domain, struct fi_cq_attr* attributes,
                      struct fid_cq** queue, void* context) {
  if (!provider_is("verbs") && attributes->wait_obj != FI_WAIT_NONE) return -FI_ENOSYS;
  const int result = real_domain.cq_open(domain, attributes, queue, context);
  if (result != 0) return result;
  own_cq = real_cq = *(*queue)->ops;
  own_cq.read = read_queue;
  own_cq.sread = wait_for_queue;
  own_cq.signal = signal_queue;
  (*queue)->ops = &own_cq;
  return 0;
}

static int is_writable(const void* address) {
  FILE* maps = fopen("/proc/self/maps", "r");
  char line[4096], access[8] = "";
  void *first = NULL, *end = NULL;
  while (!(first <= address && address < end) && fgets(line, sizeof line, maps))
    sscanf(line, "%p-%p %7s", &first, &end, access);
  fclose(maps);
  return access[1] == 'w';
}

/* Pinning would take memory for these. */
static size_t untouched_bytes(const char* data, size_t size) {
  const size_t page = sysconf(_SC_PAGESIZE);
  size_t untouched = 0;
  for (const char* at = data - (size_t)data % page; at < data + size; at += page) {
    unsigned char is_there = 0;
    if (mincore((void*)at, page, &is_there) == 0 && (is_there & 1) == 0) untouched += page;
  }
  return untouched;
}

static int register_memory(struct fid* domain, const void* data, size_t size, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr** region,
                           void* context) {
  if ((access & FI_REMOTE_READ) != 0 && !is_writable(data)) return -FI_EACCES;
  if ((access & FI_REMOTE_READ) != 0 && untouched_bytes(data, size) > size / 2 + (1 << 20))
    return -FI_ENOMEM;
  return real_mr.reg(domain, data, size, access, offset, key, flags, region, context);
}

static int open_domain(struct fid_fabric* fabric, struct fi_info* info, struct fid_domain** domain,
                       void* context) {
  struct fi_domain_attr* attributes = info->domain_attr;
  if (provider_is("cxi")) {
    const struct {
      uint32_t service;
      uint16_t vni;
    }* key = (const void*)attributes->auth_key;
    /* The test gives this device the service 7, and the job the VNI 99. */
    if (attributes->auth_key_size != sizeof *key || key->service != 7 || key->vni != 99)
      return -FI_EINVAL;
    attributes->auth_key_size = 0;
  }
  free(info->fabric_attr->prov_name);
  info->fabric_attr->prov_name = strdup(real_name);
  const int result = real_fabric.domain(fabric, info, domain, context);
  if (result != 0) return result;
  own_domain = real_domain = *(*domain)->ops;
  own_domain.cq_open = open_queue;
  (*domain)->ops = &own_domain;
  own_mr = real_mr = *(*domain)->mr;
  own_mr.reg = register_memory;
  (*domain)->mr = &own_mr;
  return 0;
}

int fi_fabric(struct fi_fabric_attr* attributes, struct fid_fabric** fabric, void* context) {
  struct fi_fabric_attr real = *attributes;
  real.prov_name = real_name;
  const int result = REAL(fi_fabric)(&real, fabric, context);
  if (result != 0) return result;
  own_fabric = real_fabric = *(*fabric)->ops;
  own_fabric.domain = open_domain;
  (*fabric)->ops = &own_fabric;
  return 0;
}

int fi_getinfo(uint32_t version, const char* node, const char* service, uint64_t flags,
               const struct fi_info* hints, struct fi_info** info) {
  (void)service;
  (void)flags;
  const char* own_name = getenv("OTHER_PROVIDER");
  *info = NULL;
  if (hints == NULL || strcmp(hints->fabric_attr->prov_name, own_name) != 0) return -FI_ENODATA;
  if ((node != NULL) != provider_is("verbs")) return -FI_ENODATA;
  unsetenv("FI_PROVIDER"); /* It would hide TCP from the real library. */
  struct fi_info* wanted = REAL(fi_dupinfo)(hints);
  const char* names[] = {"net", "tcp"};
  for (int n = 0; n < 2 && *info == NULL; ++n) {
    free(wanted->fabric_attr->prov_name);
    wanted->fabric_attr->prov_name = strdup(names[n]);
    REAL(fi_getinfo)(version, "127.0.0.1", "0", FI_SOURCE, wanted, info);
  }
  REAL(fi_freeinfo)(wanted);
  if (*info == NULL) return -FI_ENODATA;
  snprintf(real_name, sizeof real_name, "%s", (*info)->fabric_attr->prov_name);
  free((*info)->fabric_attr->prov_name);
  (*info)->fabric_attr->prov_name = strdup(own_name);
  return 0;
}

void fi_freeinfo(struct fi_info* info) { REAL(fi_freeinfo)(info); }

struct fi_info* fi_dupinfo(const struct fi_info* info) { return REAL(fi_dupinfo)(info); }

const char* fi_strerror(int code) { return strerror(code); }
