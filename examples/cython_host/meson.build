project('cython-host', 'c', 'cython', default_options: ['buildtype=release'])

py = import('python').find_installation(pure: false)

# Cython finds cython_api.pxd in the installed tamfast. There is nothing to include or link.
py.extension_module('calls', 'src/cython_host/calls.pyx', subdir: 'cython_host', install: true)
py.install_sources('src/cython_host/__init__.py', subdir: 'cython_host')
