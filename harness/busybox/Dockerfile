# Built rather than pulled: kind cannot load a multi-platform image of which Docker holds one platform.
ARG BASE=busybox:1.37
FROM ${BASE}
CMD ["sleep", "2147483647"]
