# Run as a script, this writes OUTPUT, which defines what src/support/version.h declares. It takes ROOT and VERSION.
file(GLOB_RECURSE names RELATIVE ${ROOT} ${ROOT}/include/*.h ${ROOT}/src/*.h ${ROOT}/src/*.cpp)
foreach(name ${names})
  file(SHA256 ${ROOT}/${name} digest)
  string(APPEND listing "${digest} ${name}\n")
endforeach()
string(SHA256 digest "${listing}")
file(WRITE ${OUTPUT} "#include \"support/version.h\"

const char* const warpkiln::version = \"${VERSION}\";
const char* const warpkiln::source_digest = \"${digest}\";
")
