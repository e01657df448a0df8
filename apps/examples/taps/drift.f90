! A hundred particles drift along x, beside a small grid with ghost cells.
program drift
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use smarttap, only: tap_t
  implicit none (type, external)

  type :: particle_t
    integer(int64) :: id
    real(real64) :: y
  end type particle_t

  type(particle_t), target :: particles(100)
  real(real64), target :: position(3, 100)
  real(real64), pointer :: x(:), y(:)
  real(real64) :: density(0:3, 0:4), column(2, 1)
  type(tap_t) :: tap
  integer :: timestep, i, j

  particles = [(particle_t(i + 1, mod(i, 10)), i=0, 99)]
  density = reshape([((10*i + j, i=0, 3), j=0, 4)], shape(density))
  x => position(1, :)
  y => particles%y

  call tap%open("atoms", rank=0, ranks=1)
  do timestep = 0, 20, 10
    position(1, :) = [(i + timestep, i=0, 99)]
    call tap%begin(timestep, 0.5_real64*timestep)
    call tap%field("id", particles%id)  ! Any array or section, which is copied.
    call tap%view("x", x)  ! A pointer to one, which is read in place.
    call tap%view("y", y)
    call tap%write("density", density(1:2, 1:1), extent=[2, 3])
    call tap%write("density", density(1:2, 2:3), extent=[2, 3], start=[1, 2])
    call tap%end()
    if (tap%failed()) print *, tap%error()
  end do

  if (tap%active()) then
    call tap%read(-1, "density", column, start=[1, 3])
    print "(a, 2f5.1)", "The last column of the last step:", column
  end if
  call tap%close()
end program drift
