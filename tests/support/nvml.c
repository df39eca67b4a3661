/* One simulated NVIDIA card. Every call reads its answer from the JSON file named by SIMULATED_MACHINE. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *field(const char *name) {
    static char text[8192];
    char key[64];
    const char *path = getenv("SIMULATED_MACHINE");
    FILE *file = path ? fopen(path, "r") : NULL;
    text[file ? fread(text, 1, sizeof text - 1, file) : 0] = 0;
    if (file) fclose(file);
    snprintf(key, sizeof key, "\"%s\": ", name);
    const char *found = strstr(text, key);
    return found ? found + strlen(key) : "";
}
static unsigned long long number(const char *name) { return strtoull(field(name), NULL, 10); }
static int string(const char *name, char *out) { return sscanf(field(name), "\"%79[^\"]", out) == 1 ? 0 : 3; }

int nvmlInitWithFlags(unsigned flags) { return number("nvml_crash") ? (abort(), 0) : number("nvml_error"); }
const char *nvmlErrorString(int code) { return "simulated error"; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **card) { *card = (void *)1; return 0; }
int nvmlDeviceGetName(void *card, char *out, unsigned size) { return string("name", out); }
int nvmlDeviceGetUUID(void *card, char *out, unsigned size) { return string("uuid", out); }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { return string("driver", out); }
int nvmlSystemGetCudaDriverVersion(int *version) { *version = number("driver_cuda"); return 0; }
int nvmlDeviceGetEnforcedPowerLimit(void *card, unsigned *out) { *out = number("power_limit_w") * 1000; return 0; }
int nvmlDeviceGetPowerManagementDefaultLimit(void *card, unsigned *out) { *out = 450000; return 0; }
int nvmlDeviceGetClockInfo(void *card, int clock, unsigned *out) { *out = number("clock_mhz"); return *out ? 0 : 3; }
int nvmlDeviceGetMaxPcieLinkWidth(void *card, unsigned *out) { *out = 16; return 0; }
int nvmlDeviceGetCurrPcieLinkWidth(void *card, unsigned *out) { *out = number("link_width"); return 0; }
int nvmlDeviceGetTemperature(void *card, int sensor, unsigned *out) { *out = number("temperature_c"); return 0; }
int nvmlDeviceGetUtilizationRates(void *card, unsigned *out) { out[0] = number("utilization"); return 0; }
int nvmlDeviceGetCurrentClocksEventReasons(void *card, unsigned long long *out) { *out = number("reasons"); return 0; }
int nvmlDeviceGetCudaComputeCapability(void *card, int *major, int *minor) {
    return sscanf(field("capability"), "[%d, %d", major, minor) == 2 ? 0 : 3;
}
int nvmlDeviceGetMemoryInfo(void *card, unsigned long long *out) {
    out[0] = 24ULL << 30;
    out[1] = number("free_mb") << 20;
    out[2] = out[0] - out[1];
    return 0;
}
