skerry_library(sandbox
  SOURCES capacity.c confine.c filter.c group.c group_v1.c group_v2.c namespaces.c obtain.c
          place.c process.c profile.c pseudofile.c site.c view.c watchdog.c
  USES skerry_conf PkgConfig::SECCOMP)

skerry_program(skerry-scope ${HELPER_DIR} scope_main.c PkgConfig::SYSTEMD)
