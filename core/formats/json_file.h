#pragma once

#include "core/formats/python_json.h"
